package gateway

import (
	"maps"
	"sync"
	"time"
)

// keptYeses are the person's yeses on a page to terms that may still need a sign-in. The call
// may be over by then, and the one that follows its ticket must not ask them again.
type keptYeses struct {
	mu   sync.Mutex
	byID map[string]keptYes
}

// A keptYes lasts as long as a page.
type keptYes struct {
	at time.Time
	// afterStepUp says that they have since signed in, on a page that had [StepUpNotice].
	afterStepUp bool
}

func (k *keptYeses) keep(id string, afterStepUp bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byID == nil {
		k.byID = map[string]keptYes{}
	}
	maps.DeleteFunc(k.byID, func(_ string, yes keptYes) bool { return time.Since(yes.at) > pageLifetime })
	k.byID[id] = keptYes{time.Now(), afterStepUp}
}

func (k *keptYeses) has(id string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, kept := k.byID[id]
	return kept
}

// take removes the yes to the terms with an ID, and returns it if it still holds.
func (k *keptYeses) take(id string) (yes keptYes, holds bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	yes = k.byID[id]
	delete(k.byID, id)
	return yes, time.Since(yes.at) <= pageLifetime
}
