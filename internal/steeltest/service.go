package steeltest

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/service"
)

// maxReportedLogLines bounds the part of a service's log that a failed test prints.
const maxReportedLogLines = 60

// Service is one run of the service. It is stopped when the test ends, and the
// end of its log is printed if the test failed.
type Service struct {
	t      testing.TB
	log    logBuffer
	stop   func()
	ready  chan struct{} // holds a token once the service has started to lead
	exited chan struct{}
	err    error // set before exited is closed
}

// Start runs the service in this process, and returns once it is ready.
func (db *DB) Start(configure ...func(*service.Config)) *Service {
	db.t.Helper()
	s := db.StartWithoutWaiting(configure...)
	s.WaitUntilReady()
	return s
}

// StartWithoutWaiting is Start without the wait, for a service that has to stand by.
func (db *DB) StartWithoutWaiting(configure ...func(*service.Config)) *Service {
	ctx, cancel := context.WithCancel(context.Background())
	s := db.newService()
	s.stop = cancel
	config := service.Config{DSN: db.DSN, Logger: newLogger(&s.log), Ready: s.markReady}
	for _, applyOption := range configure {
		applyOption(&config)
	}
	go func() {
		defer close(s.exited)
		s.err = service.Run(ctx, config)
	}()
	return s
}

func (db *DB) newService() *Service {
	s := &Service{t: db.t, stop: func() {}, ready: make(chan struct{}, 1), exited: make(chan struct{})}
	db.Service = s
	db.t.Cleanup(func() {
		s.Stop()
		if s.t.Failed() && db.Service == s {
			lines := strings.Split(s.Log(), "\n")
			s.t.Logf("the service's log ends:\n%s", strings.Join(lines[max(0, len(lines)-maxReportedLogLines):], "\n"))
		}
	})
	return s
}

func (s *Service) markReady() {
	select {
	case s.ready <- struct{}{}:
	default:
	}
}

// WaitUntilReady returns once the service has started to lead since the last call.
func (s *Service) WaitUntilReady() {
	s.t.Helper()
	select {
	case <-s.ready:
	case <-s.exited:
		s.t.Fatalf("the service exited before it was ready: %v", s.err)
	case <-time.After(waitTimeout):
		s.t.Fatalf("the service was not ready within %s", waitTimeout)
	}
}

// Stop ends the service cleanly, and fails the test if it had failed. It may be called again.
func (s *Service) Stop() {
	s.t.Helper()
	s.stop()
	select {
	case <-s.exited:
		if s.err != nil {
			s.t.Errorf("the service failed: %v\n%s", s.err, s.Log())
			s.err = nil
		}
	case <-time.After(waitTimeout):
		s.t.Errorf("the service did not stop within %s", waitTimeout)
	}
}

// Log returns all that the service has logged, a JSON object a line.
func (s *Service) Log() string {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.text.String()
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func newLogger(w io.Writer) zerolog.Logger {
	return zerolog.New(w).Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Str("at", time.Now().Format("15:04:05.000"))
	}))
}
