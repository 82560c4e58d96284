package guard

import (
	"errors"
	"fmt"
	"testing"
)

func TestAMarkedErrorIsNotSentAndOtherwiseUnchanged(t *testing.T) {
	cause := errors.New("the signer is down")
	err := fmt.Errorf("refresh: %w", MarkNotSent(cause))
	if NotSent(cause) || !NotSent(err) || !errors.Is(err, cause) || err.Error() != "refresh: the signer is down" {
		t.Errorf("got %q, NotSent %v", err, NotSent(err))
	}
}
