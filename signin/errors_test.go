package signin

import "testing"

func TestARefusedAgentIsToldOfAnAlgorithmThatItLacks(t *testing.T) {
	for algorithm, advice := range map[string]string{"PS384": "add an RSA key", "ES256": "ask the Company to register it"} {
		s := script(t, refuses("invalid_client"))
		s.Company.Issuer.AssertionAlgorithms = []string{"RS256", algorithm}
		wantError(t, errorOf(s.Refresh(t.Context(), s.grant(), RefreshRequest{})), ErrAgentRefused, advice)
	}
}
