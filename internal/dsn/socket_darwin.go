package dsn

import "golang.org/x/sys/unix"

// setUserTimeout does nothing, as in libpq: macOS has no TCP_USER_TIMEOUT.
func setUserTimeout(_, _ int) error { return nil }

func getPeerUID(fd int) (uint32, error) {
	credentials, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, err
	}
	return credentials.Uid, nil
}
