package speed

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// signedIn returns a process in which Alice has signed in and made a call.
func (p *coldPath) signedIn() *poppy.Agent {
	agent := p.process()
	s := p.open(agent, nil)
	agenttest.SignIn(p, s)
	p.get(s, "/orders")
	return agent
}

func TestCold_NewCompany(t *testing.T) {
	withColdPath(t, func(p *coldPath) {
		// The store is in use already, but not for this Company.
		agenttest.All(p, p.process().User("bob").Approvals(p.Context()))
		agent := p.process()
		p.measure(530*time.Millisecond, func() { p.get(p.open(agent, nil), "/products") })
	})
}

func TestCold_NewProcess(t *testing.T) {
	for name, call := range map[string]func(*coldPath, *poppy.Session){
		"Client": func(p *coldPath, s *poppy.Session) { p.get(s, "/orders") },
		"tools": func(p *coldPath, s *poppy.Session) {
			set := tools.New(s, nil)
			defer func() { _ = set.Close() }()
			if err := set.Call(p.Context(), "listOrders", json.RawMessage("{}")).Err; err != nil {
				p.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withColdPath(t, func(p *coldPath) {
				p.signedIn()
				agent := p.process()
				if m := p.measure(165*time.Millisecond, func() { call(p, p.open(agent, nil)) }); m.requests() != 1 {
					p.Errorf("%d requests, want only the call", m.requests())
				}
			})
		})
	}
}

func TestCold_AfterIdling(t *testing.T) {
	for _, name := range []string{"warm process", "new process"} {
		t.Run(name, func(t *testing.T) {
			withColdPath(t, func(p *coldPath) {
				agent := p.signedIn()
				if name == "new process" {
					agent = p.process()
				}
				time.Sleep(20 * time.Minute)
				if m := p.measure(290*time.Millisecond, func() { p.get(p.open(agent, nil), "/orders") }); m.requests() != 7 {
					p.Errorf("%d requests, want five documents, a refresh and the call", m.requests())
				}
			})
		})
	}
}

func TestCold_LaterTurn(t *testing.T) {
	for name, turn := range map[string]func(*coldPath, *poppy.Agent){
		"Set": func(p *coldPath, agent *poppy.Agent) {
			set := tools.New(p.open(agent, nil), nil)
			defer func() { _ = set.Close() }()
			must(set.Tools(p.Context()))
			p.succeed(set.Call(p.Context(), "listOrders", nil))
		},
		"Companies": func(p *coldPath, agent *poppy.Agent) {
			companies := must(tools.NewCompanies(agent.User("alice"), &tools.CompaniesOptions{Allow: []string{"shop.example"}}))
			defer func() { _ = companies.Close() }()
			p.succeed(companies.Call(p.Context(), "poppy_search_tools", json.RawMessage(`{"domain":"shop.example","query":"orders"}`)))
			p.succeed(companies.Call(p.Context(), "poppy_call_tool", json.RawMessage(`{"domain":"shop.example","name":"listOrders"}`)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withColdPath(t, func(p *coldPath) {
				first, other := p.signedIn(), p.process()
				p.get(p.open(other, nil), "/orders")
				turn(p, first)
				for _, agent := range []*poppy.Agent{first, other} {
					time.Sleep(20 * time.Second)
					if m := p.measure(65*time.Millisecond, func() { turn(p, agent) }); m.requests() != 1 {
						p.Errorf("%d requests, want only the call", m.requests())
					}
				}
			})
		})
	}
}

func TestCold_TurnMinutesLater(t *testing.T) {
	withColdPath(t, func(p *coldPath) {
		agent := p.signedIn()
		var set *tools.Set
		begin := func() {
			set = tools.New(p.open(agent, nil), nil)
			must(set.Tools(p.Context()))
		}
		begin()
		_ = set.Close()
		time.Sleep(3 * time.Minute)
		p.measure(10*time.Millisecond, begin)
		defer func() { _ = set.Close() }()
		time.Sleep(time.Second) // The model chooses a tool.
		if m := p.measure(55*time.Millisecond, func() { p.succeed(set.Call(p.Context(), "listOrders", nil)) }); m.requests() != 1 {
			p.Errorf("%d requests, want only the call", m.requests())
		}
	})
}

func (p *coldPath) succeed(r *tools.Result) {
	p.Helper()
	if r.Err != nil {
		p.Fatal(r.Err)
	}
}
