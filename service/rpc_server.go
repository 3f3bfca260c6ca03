package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/replicator"
)

// maxRequests bounds the requests that wait. Any role can send one.
const maxRequests = 1000

// rpcServer answers the requests that SQL sends through the WAL. A response is stored under
// the hash of its whole request, so a forged request gets only its own response.
type rpcServer struct {
	control    *controlConn
	binder     *script.Binder
	plugins    *plugin.Set
	logins     *ownerLogins
	flusher    *walFlusher
	backlog    *backlogReporter
	crossOwner *crossOwnerFlag
	logger     zerolog.Logger
	// term is that of the leader session. It is set before the stream starts.
	term     string
	requests chan request

	mu sync.Mutex
	// released holds the hashes of barriers that have yet to be answered. releasedLSN is the position of the latest.
	released    [][]byte
	releasedLSN replicator.LSN
	wake        chan struct{}
}

type request struct {
	prefix string
	hash   []byte
	Term   string          `json:"term"`
	Body   json.RawMessage `json:"request"`
}

// receive takes a message from the stream without blocking. It returns the barrier, if it is one.
func (s *rpcServer) receive(prefix string, content []byte) *barrier {
	if prefix != "steel.wait" && prefix != "steel.vet" && prefix != "steel.cancel" {
		return nil
	}
	r := request{prefix: prefix}
	// A request to an earlier leader has been sent again.
	if json.Unmarshal(content, &r) != nil || r.Term != s.term {
		return nil
	}
	hash := sha256.Sum256(content)
	r.hash = hash[:]
	if prefix != "steel.wait" {
		select {
		case s.requests <- r:
		default:
		}
		return nil
	}
	var wait struct {
		Backfills bool    `json:"backfills"`
		Seconds   float64 `json:"seconds"`
	}
	if json.Unmarshal(r.Body, &wait) != nil {
		return nil
	}
	const maxTimeout = 30 * 24 * time.Hour
	timeout := time.Duration(min(wait.Seconds, maxTimeout.Seconds()) * float64(time.Second))
	return &barrier{server: s, hash: r.hash, waitsForBackfills: wait.Backfills, deadline: time.Now().Add(timeout)}
}

// respondToBarriers answers barriers. Vetting has its own goroutine, since a plugin may make it slow.
func (s *rpcServer) respondToBarriers(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.wake:
		}
		s.mu.Lock()
		hashes, lsn := s.released, s.releasedLSN
		s.released = nil
		s.mu.Unlock()
		if err := errors.Join(s.backlog.publish(ctx), s.crossOwner.clearPartialIfApplied(ctx, lsn), s.writeResponse(ctx, hashes, struct{}{})); err != nil {
			return err
		}
	}
}

func (s *rpcServer) writeResponse(ctx context.Context, hashes [][]byte, response any) error {
	text, err := json.Marshal(response)
	if err != nil {
		return err
	}
	defer signal(s.flusher.responseSent)
	return s.control.withConn(func(c *store.Conn) error {
		_, err := c.Exec(ctx, "SELECT steel.write_response($1, $2, $3)", c.Token, hashes, unescapeJSON(text))
		return err
	})
}

// jsonEscape matches an escaped backslash, or one of the escapes that encoding/json writes and jsonb may refuse.
var jsonEscape = lazyregexp.New(`\\\\|\\u(0000|2028|2029|fffd)`)

// unescapeJSON leaves it to steel.decode_text to convert every character beyond ASCII.
// A script can spell a NUL, and a message can quote it, but jsonb cannot hold it.
func unescapeJSON(text []byte) []byte {
	replacements := map[string]string{`\\`: `\\`, `\u0000`: "\ufffd", `\u2028`: "\u2028", `\u2029`: "\u2029", `\ufffd`: "\ufffd"}
	return jsonEscape().ReplaceAllFunc(text, func(escape []byte) []byte { return []byte(replacements[string(escape)]) })
}

// prepareLoginCheck has the server plan the check of a login, which would otherwise delay the first request. That request finds any fault.
func (s *rpcServer) prepareLoginCheck(ctx context.Context) {
	_ = s.control.withConn(func(c *store.Conn) error {
		_, _, err := s.logins.findOwnerLogin(ctx, c, s.logins.service.User)
		return err
	})
}

func (s *rpcServer) serveRequests(ctx context.Context) error {
	s.prepareLoginCheck(ctx)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r := <-s.requests:
			response, err := s.handleRequest(ctx, r)
			if err == nil {
				err = s.writeResponse(ctx, [][]byte{r.hash}, response)
			}
			// A forged request must not end the session, but a lost connection must.
			if err != nil && ctx.Err() == nil {
				if err := s.control.withConn(func(c *store.Conn) error { return c.Ping(ctx) }); err != nil {
					return err
				}
				s.logger.Warn().Err(err).Str("request", r.prefix).Msg("cannot answer a request")
			}
		}
	}
}

func (s *rpcServer) handleRequest(ctx context.Context, r request) (response any, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("malformed request: %v", p)
		}
	}()
	if r.prefix == "steel.vet" {
		return s.vetScript(ctx, r.Body)
	}
	var cancel struct {
		Plugin  string `json:"plugin"`
		LockKey int32  `json:"lock_key"`
	}
	if err := json.Unmarshal(r.Body, &cancel); err != nil {
		return nil, err
	}
	var isAuthorized bool
	err = s.control.withConn(func(c *store.Conn) error {
		return c.QueryRow(ctx, "SELECT steel.is_cancel_authorized($1, $2)", c.Token, cancel.LockKey).Scan(&isAuthorized)
	})
	if err != nil || !isAuthorized {
		return nil, cmp.Or(err, errors.New("it did not come from steel.cancel_plugin"))
	}
	if err := s.plugins.Cancel(cancel.Plugin); err != nil {
		return map[string]string{"error": err.Error()}, nil //nolint:nilerr // The error is the response.
	}
	return struct{}{}, nil
}

// vetResponse is the response to a request to vet, as steel.register_script reads it.
type vetResponse struct {
	Problems []script.Problem `json:"problems"`
	Profiles []string         `json:"profiles"`
	script.Binding
}

func (s *rpcServer) vetScript(ctx context.Context, body []byte) (*vetResponse, error) {
	var request struct {
		Script        script.Script   `json:"script"`
		Others        []script.Script `json:"others"`
		TableMetadata json.RawMessage `json:"table_metadata"`
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, err
	}
	all, err := s.binder.Bind(ctx, script.CatalogSnapshot{TableMetadata: request.TableMetadata, Scripts: append(request.Others, request.Script)})
	if err != nil {
		return nil, err
	}
	bound := all[len(all)-1]
	if bound.Kind != script.KindColumn && bound.Kind != script.KindPosting {
		bound.AddProblem("Call steel.register or steel.register_posting.", "there is no kind of script called %q", bound.Kind)
	}
	if bound.Table != nil {
		err := s.control.withConn(func(c *store.Conn) error {
			_, _, err := s.logins.findOwnerLogin(ctx, c, bound.Table.Owner)
			return err
		})
		if noLogin, ok := errors.AsType[*loginError](err); ok {
			noLogin.addProblem(bound)
		} else if err != nil {
			return nil, err
		}
	}
	v := &vetResponse{Problems: append([]script.Problem{}, bound.Problems...), Profiles: bound.Profiles()}
	if len(bound.Problems) == 0 {
		v.Binding = bound.GetBinding()
	}
	return v, nil
}
