package approvals

import (
	"context"
	"sync"
)

// clearings are the clear-ups that go on after their callers have had their answers.
// Each channel is closed when its User's last has ended.
type clearings struct {
	mu     sync.Mutex
	byUser map[string]chan struct{}
}

func (c *clearings) start(user string, work func()) {
	done := make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byUser == nil {
		c.byUser = map[string]chan struct{}{}
	}
	earlier := c.byUser[user]
	c.byUser[user] = done
	go func() {
		if earlier != nil {
			<-earlier
		}
		work()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.byUser[user] == done {
			delete(c.byUser, user)
		}
		close(done)
	}()
}

// wait returns once the User's clear-ups have ended.
func (c *clearings) wait(ctx context.Context, user string) error {
	c.mu.Lock()
	done := c.byUser[user]
	c.mu.Unlock()
	if done == nil {
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *clearings) waitAll(ctx context.Context) (err error) {
	c.mu.Lock()
	var users []string
	for user := range c.byUser {
		users = append(users, user)
	}
	c.mu.Unlock()
	for i := 0; i < len(users) && err == nil; i++ {
		err = c.wait(ctx, users[i])
	}
	return err
}
