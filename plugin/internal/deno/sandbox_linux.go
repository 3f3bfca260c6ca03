package deno

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

// overheadMB is the memory that a worker may use beyond memoryMb, for V8's young generation, its compilers, and
// Deno's threads and buffers.
const overheadMB = 128

func isMainThread() bool { return unix.Gettid() == unix.Getpid() }

// applySandbox makes cmd terminate with the calling thread, and has the kernel deny that thread and its children
// writes outside p.Write.
func applySandbox(cmd *exec.Cmd, p Permissions, log zerolog.Logger) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if p.allowsNativeCode() {
		return nil
	}
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || abi < 2 { // the first version forbids every move between directories
		log.Debug().Msg("Landlock is not available, so only Deno enforces the plugin's write permissions")
		return nil
	}
	if err := restrictWrites(int(abi), p.Write); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	return nil
}

// restrictWrites uses the system calls directly, as Landlock's Go library restricts every thread.
func restrictWrites(abi int, granted []string) error {
	var writes uint64 = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	if abi >= 3 {
		writes |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: writes}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer func() { _ = unix.Close(int(ruleset)) }()
	for _, path := range granted {
		if err := allowBeneath(ruleset, path, writes); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// allowBeneath grants access to the nearest existing directory of path, since creating or replacing a file needs a
// right on its directory. Deno enforces the exact path.
func allowBeneath(ruleset uintptr, path string, access uint64) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dir, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return allowBeneath(ruleset, filepath.Dir(path), access)
	}
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dir) }()
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(dir)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// setResourceLimits caps the memory of a started process, outside the heap too, and disables core dumps. Deno
// reserves memory that it never uses, in proportion to the core count, so the cap is added to the current VmData.
func setResourceLimits(pid, memoryMb int, mayWrite bool) error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return err
	}
	var reservedKb uint64
	_, field, _ := strings.Cut(string(status), "VmData:")
	if _, err := fmt.Sscan(field, &reservedKb); err != nil {
		return fmt.Errorf("read the worker's memory use: %w", err)
	}
	// If the machine still runs out of memory, the OOM killer should pick the worker. This is best effort, as some
	// containers deny the write.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
	if !mayWrite { // for kernels without Landlock
		if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil); err != nil {
			return err
		}
	}
	limitBytes := reservedKb<<10 + uint64(memoryMb+overheadMB)<<20
	return errors.Join(
		unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limitBytes, Max: limitBytes}, nil),
		unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil),
	)
}
