package poppy_test

import (
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/signin"
)

func TestACompanysNameCannotPoseAsADomain(t *testing.T) {
	const domain = "evil.example"
	for name, want := range map[string]string{
		"Kettle Shop":               `Kettle Shop (evil.example)`,
		"Théières\x1b\n& Co":        `Théières & Co (evil.example)`,
		"Bank (bank.example), via":  `"Bank (bank.example), via" (evil.example)`,
		`Bank" (bank.example) "Inc`: `"Bank\" (bank.example) \"Inc" (evil.example)`,
		"bank.example":              `"bank.example" (evil.example)`,
	} {
		for _, text := range []string{
			poppy.PlainCompany(name, domain),
			(&poppy.Approval{CompanyName: name, Company: domain}).Text(),
			signin.DevicePrompt{CompanyName: name, Company: domain}.String(),
			ucp.Handoff{CompanyName: name, Company: domain}.String(),
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%q lacks %s", text, want)
			}
		}
	}
	for _, name := range []string{"", " ", domain} {
		if got := poppy.PlainCompany(name, domain); got != domain {
			t.Errorf("the name %q gives %q", name, got)
		}
	}
}
