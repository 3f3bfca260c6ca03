package service

import "sync/atomic"

// dispatcherSignals is how other goroutines ask the dispatcher for something.
type dispatcherSignals struct {
	// isCatalogInvalid asks for a catalog refresh, and needsRebind for the scripts to be bound then even if nothing has changed.
	isCatalogInvalid, needsRebind atomic.Bool
	// waiterCount counts the workers that wait for the stream. While there are any, dispatches are not delayed.
	waiterCount atomic.Int32
	// wake starts a dispatch, and hurry ends the delay before one.
	wake, hurry chan struct{}
}

func (s *dispatcherSignals) invalidateCatalog() {
	s.isCatalogInvalid.Store(true)
	signal(s.wake)
}
