package poppytest

import (
	"context"
	"testing"
)

func TestAnOfferingKeepsStateAndCloseWaitsForItsWork(t *testing.T) {
	type work struct{ ended bool }
	c := Start(t, &Options{InMemory: true})
	c.offerings = append(c.offerings, &offering{state: &work{}})
	c.background(func(ctx context.Context) {
		<-ctx.Done()
		stateOf[*work](c).ended = true
	})
	c.Close()
	if !stateOf[*work](c).ended {
		t.Error("Close returned before the work ended")
	}
}
