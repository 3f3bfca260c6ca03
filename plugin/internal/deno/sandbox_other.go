//go:build !linux

package deno

import (
	"os/exec"
	"syscall"

	"github.com/rs/zerolog"
)

// applySandbox gives the worker a process group. If the service exits, the worker exits only on EOF of its input.
func applySandbox(cmd *exec.Cmd, _ Permissions, _ zerolog.Logger) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return nil
}

// setResourceLimits adds nothing to V8's heap limit: only Linux can limit another process's memory.
func setResourceLimits(int, int, bool) error { return nil }

// isMainThread can return false, since applySandbox does not modify the thread.
func isMainThread() bool { return false }
