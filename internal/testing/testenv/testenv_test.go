package testenv

import (
	"os"
	"testing"
)

// outcome records whether a helper skipped or failed, where a real test would stop.
type outcome struct {
	testing.TB
	first string
}

func (o *outcome) Skipf(string, ...any)  { o.record("skip") }
func (o *outcome) Fatalf(string, ...any) { o.record("fail") }

func (o *outcome) record(what string) {
	if o.first == "" {
		o.first = what
	}
}

func TestMissingProgramSkipsButFailsInCI(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for ci, want := range map[string]string{"": "skip", "true": "fail"} {
		t.Setenv("CI", ci)
		program, data, present := &outcome{TB: t}, &outcome{TB: t}, &outcome{TB: t}
		Program(program, "no-such-program")
		SharedData(data, "no/such/data")
		path := Program(present, "no-such-program", self)
		if program.first != want || data.first != "skip" || present.first != "" || path != self {
			t.Errorf("CI=%q: a missing program: %q; missing data: %q; a present program: %q, %q", ci, program.first, data.first, present.first, path)
		}
	}
}
