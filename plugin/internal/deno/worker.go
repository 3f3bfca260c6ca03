package deno

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/plugin/internal/wire"
)

const (
	protocolVersion = 1
	// semiSpaceMb sizes V8's young generation, which takes three times as much.
	semiSpaceMb       = 8
	maxLogLineBytes   = 4096
	logLinesPerSecond = 1000
	// bootTimeout bounds Deno's own start, before any plugin code has run.
	bootTimeout = 30 * time.Second
	// exitDrainTimeout bounds the wait for an exiting worker's exit status and log.
	exitDrainTimeout = time.Second
)

// ErrProtocol reports output that the host script cannot have written.
var ErrProtocol = errors.New("it wrote something other than a reply to standard output; plugins log with console.log")

// Worker is one Deno process. One goroutine at a time may make requests; any may call the rest.
type Worker struct {
	launcher              *Launcher
	process               *os.Process
	stdin, stdout, stderr *os.File
	id                    int

	lines          chan []byte
	requestPending atomic.Bool // a request is open
	loggedBytes    atomic.Int64
	// exitDetail is the log line that best explains a crash. readLog owns it while it runs.
	exitDetail string

	runContext context.Context // its cause is why the worker exited
	cancelRun  context.CancelCauseFunc
	killed     sync.Once
	exited     chan struct{} // closed once the process has been reaped
}

// Start starts a sandboxed worker. No plugin code runs until Load.
func (l *Launcher) Start(ctx context.Context, log zerolog.Logger) (*Worker, error) {
	if l.Source.Path != "" {
		if err := l.Source.verifyIntegrity(nil); err != nil {
			return nil, err
		}
	}
	w := &Worker{launcher: l, lines: make(chan []byte), exited: make(chan struct{})}
	w.runContext, w.cancelRun = context.WithCancelCause(context.Background())
	w.requestPending.Store(true)
	started := make(chan error)
	go w.runProcess(l.buildCommand(), log, started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start Deno: %w", err)
	}
	err := w.exchange(ctx, nil, bootTimeout, func(json.RawMessage) (bool, error) { return true, nil })
	if err == nil {
		err = setResourceLimits(w.PID(), l.MemoryMb, len(l.Permissions.Write) > 0 || l.Permissions.allowsNativeCode())
	}
	if err != nil {
		w.Kill(err)
		return nil, fmt.Errorf("start Deno (2.8 or later is needed): %w", err)
	}
	return w, nil
}

// runProcess starts the process and waits for it. The kernel ties both the Landlock ruleset and the parent-death
// signal to the thread that forks, so that thread is locked to this goroutine and never unlocked: it exits after
// the process.
func (w *Worker) runProcess(cmd *exec.Cmd, log zerolog.Logger, started chan<- error) {
	runOnDedicatedThread(func() {
		err := w.spawn(cmd, log)
		started <- err
		if err != nil {
			return
		}
		var readers sync.WaitGroup
		readers.Go(w.readLines)
		readers.Go(func() { w.readLog(log.Sample(&zerolog.BurstSampler{Burst: logLinesPerSecond, Period: time.Second})) })
		_ = cmd.Wait() // ProcessState has the outcome
		w.killGroup()
		close(w.exited)
		// The replies that it wrote before it exited are still valid, and its log may give the cause.
		exitMessage := fmt.Sprintf("its worker exited (%s)", cmd.ProcessState)
		defer time.AfterFunc(exitDrainTimeout, func() { w.Kill(errors.New(exitMessage)) }).Stop()
		readers.Wait()
		w.Kill(errors.New(exitMessage + w.exitDetail))
	})
}

// runOnDedicatedThread runs f on a thread that exits with it. Go parks the main thread instead of terminating it,
// and /proc shows that thread's state as the process's, so the main thread is not used.
func runOnDedicatedThread(f func()) {
	runtime.LockOSThread()
	if !isMainThread() {
		f()
		return
	}
	defer runtime.UnlockOSThread()
	moved := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		close(moved)
		f()
	}()
	<-moved
}

func (w *Worker) spawn(cmd *exec.Cmd, log zerolog.Logger) error {
	var childPipes [3]*os.File
	var errs [3]error
	childPipes[0], w.stdin, errs[0] = os.Pipe()
	w.stdout, childPipes[1], errs[1] = os.Pipe()
	w.stderr, childPipes[2], errs[2] = os.Pipe()
	defer closeAll(childPipes[:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childPipes[0], childPipes[1], childPipes[2]
	err := errors.Join(errs[:]...)
	if err == nil {
		err = applySandbox(cmd, w.launcher.Permissions, log)
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		closeAll(w.stdin, w.stdout, w.stderr)
	}
	w.process = cmd.Process
	return err
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe has nothing to flush
	}
}

// PID returns the process's ID.
func (w *Worker) PID() int { return w.process.Pid }

// Err returns the reason that the worker exited, or nil while it is running.
func (w *Worker) Err() error { return context.Cause(w.runContext) }

// Kill terminates the worker and the programs that it started, and waits for it. Err keeps the first cause.
func (w *Worker) Kill(cause error) {
	w.cancelRun(cause)
	w.killGroup()
	<-w.exited
	closeAll(w.stdin, w.stdout)
	// The log's last lines are still needed, but a program that left the group may hold the pipe open.
	_ = w.stderr.SetReadDeadline(time.Now().Add(exitDrainTimeout))
}

// killGroup uses SIGKILL, as a plugin can ignore any other signal, and only once, as IDs are reused.
func (w *Worker) killGroup() {
	w.killed.Do(func() {
		_ = syscall.Kill(-w.PID(), syscall.SIGKILL)
		_ = w.process.Kill()
	})
}

func (w *Worker) readLines() {
	limit := w.launcher.MaxOutputBytes
	scanner := bufio.NewScanner(w.stdout)
	scanner.Buffer(make([]byte, min(limit, 64<<10)), limit)
	for scanner.Scan() {
		if !w.requestPending.Load() {
			w.Kill(ErrProtocol)
			return
		}
		select {
		case w.lines <- append([]byte(nil), scanner.Bytes()...):
		case <-w.runContext.Done():
			return
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		w.Kill(fmt.Errorf("its reply is larger than maxOutputBytes (%d)", limit))
	}
}

func (w *Worker) readLog(log zerolog.Logger) {
	defer closeAll(w.stderr)
	reader := bufio.NewReaderSize(w.stderr, maxLogLineBytes)
	for {
		line, err := reader.ReadSlice('\n')
		if limit := w.launcher.MaxOutputBytes; w.loggedBytes.Add(int64(len(line))) > int64(limit) {
			w.Kill(fmt.Errorf("it logged more than maxOutputBytes (%d) for one request", limit))
			return
		}
		if text := wire.SanitizeText(string(line)); text != "" {
			log.Info().Msg(text)
			w.recordExitDetail(text)
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

func (w *Worker) recordExitDetail(line string) {
	switch lower := strings.ToLower(line); {
	case strings.Contains(lower, "out of memory") || strings.HasPrefix(lower, "memory allocation of"):
		w.exitDetail = fmt.Sprintf(": out of memory; memoryMb is %d", w.launcher.MemoryMb)
	case strings.HasPrefix(lower, "error:"):
		w.exitDetail = ": " + wire.SanitizeError(line)
	}
}

// Load imports the plugin and calls its factory. It returns the plugin's manifest.
func (w *Worker) Load(ctx context.Context, options json.RawMessage) (json.RawMessage, error) {
	body, err := json.Marshal(map[string]any{
		"specifier": w.launcher.Source.Specifier, "options": options, "maxOutputBytes": w.launcher.MaxOutputBytes,
	})
	if err != nil {
		return nil, err
	}
	return w.Request(ctx, "load", body)
}

// Request sends a request that has one reply.
func (w *Worker) Request(ctx context.Context, op string, body []byte) (result json.RawMessage, err error) {
	err = w.Stream(ctx, op, body, func(reply json.RawMessage) (bool, error) {
		result = reply
		return true, nil
	})
	return result, err
}

// Stream sends a request, and passes each reply to receive until that returns done. Each reply has the sandbox's
// timeout. Any error, or the cancellation of ctx, kills the worker.
func (w *Worker) Stream(ctx context.Context, op string, body []byte, receive func(json.RawMessage) (done bool, err error)) error {
	if body == nil {
		body = []byte("null")
	}
	w.id++
	request := fmt.Appendf(make([]byte, 0, len(body)+64), `{"v":%d,"id":%d,"op":%q,"body":`, protocolVersion, w.id, op)
	return w.exchange(ctx, append(append(request, body...), "}\n"...), w.launcher.Timeout, receive)
}

func (w *Worker) exchange(ctx context.Context, request []byte, timeout time.Duration, receive func(json.RawMessage) (bool, error)) error {
	defer context.AfterFunc(ctx, func() { w.Kill(context.Cause(ctx)) })()
	deadline := time.AfterFunc(timeout, func() { w.Kill(fmt.Errorf("it did not respond within %s (timeoutMs)", timeout)) })
	defer deadline.Stop()
	w.loggedBytes.Store(0)
	w.requestPending.Store(true)
	defer w.requestPending.Store(false)

	// If the write fails the worker has ended, or soon will, and that has the better message.
	_, _ = w.stdin.Write(request)
	for done := false; !done; deadline.Reset(timeout) {
		var err error
		select {
		case line := <-w.lines:
			var result json.RawMessage
			result, err = w.parseReply(line)
			if err == nil {
				done, err = receive(result)
			}
		case <-w.runContext.Done():
			err = w.Err()
		}
		if err != nil {
			w.Kill(err)
			return w.Err()
		}
	}
	return nil
}

func (w *Worker) parseReply(line []byte) (json.RawMessage, error) {
	var reply struct {
		V      int             `json:"v"`
		ID     int             `json:"id"`
		Result json.RawMessage `json:"result"`
		Error  string          `json:"error"`
	}
	switch {
	case json.Unmarshal(line, &reply) != nil || reply.V != protocolVersion || reply.ID != w.id:
		return nil, ErrProtocol
	case reply.Error != "":
		return nil, errors.New(wire.SanitizeError(reply.Error))
	case reply.Result == nil:
		return nil, ErrProtocol
	}
	return reply.Result, nil
}
