package signin

import (
	"context"
	"errors"

	"github.com/poppygo/poppy-go/discovery"
)

// An offerTest stands for a flow in asking whether a Company offers it. Using the flow
// itself would link its code, which for [Direct] is an HTTP server, into every program.
type offerTest struct {
	of   Kind
	test func(company *discovery.Company, scopes []string) error
}

func directOffered() offerTest   { return offerTest{KindDirect, Direct{}.offered} }
func deviceOffered() offerTest   { return offerTest{KindDevice, Device{}.offered} }
func mediatedOffered() offerTest { return offerTest{KindMediated, Mediated{}.offered} }

func (o offerTest) choices() []singleFlow { return []singleFlow{o} }

func (o offerTest) kind() Kind { return o.of }

func (o offerTest) offered(company *discovery.Company, scopes []string) error {
	return o.test(company, scopes)
}

func (offerTest) run(context.Context, *Client, Request) (*Grant, error) {
	return nil, errors.ErrUnsupported
}

// Available returns nil if the Company offers any flow that can grant req, and
// otherwise the error of [Rank].
func Available(company *discovery.Company, req Request) error {
	_, err := supported(company, req, []Flow{directOffered(), deviceOffered(), mediatedOffered()})
	return err
}
