package dsn

import (
	"os"

	"golang.org/x/sys/unix"
)

func setUserTimeout(fd, millis int) error {
	return os.NewSyscallError("set tcp_user_timeout", unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, millis))
}

func getPeerUID(fd int) (uint32, error) {
	credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return credentials.Uid, nil
}
