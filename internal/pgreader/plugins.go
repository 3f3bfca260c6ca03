package pgreader

import (
	"context"
	"time"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
)

// timedPlugins implements engine.Plugins. It measures calls for the engine, which has no clock.
type timedPlugins struct {
	ctx     context.Context
	batcher *plugin.CallBatcher
}

// NewPlugins returns the engine's view of a batcher. The caller calls batcher.EndBatch.
func NewPlugins(ctx context.Context, batcher *plugin.CallBatcher) engine.Plugins {
	return &timedPlugins{ctx: ctx, batcher: batcher}
}

func (p *timedPlugins) Call(function string, args []value.Value) (value.Value, time.Duration, error) {
	startedAt := time.Now()
	result, err := p.batcher.Call(function, args)
	return result, time.Since(startedAt), err
}

func (p *timedPlugins) TransformValue(table, name string, v value.Value) (value.Value, error) {
	return p.batcher.TransformValue(table, name, v)
}

func (p *timedPlugins) Flush(timeout time.Duration) (bool, time.Duration) {
	startedAt := time.Now()
	hasAnswers := p.batcher.Flush(p.ctx, timeout)
	return hasAnswers, time.Since(startedAt)
}
