package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/poppygo/poppy-go/operations"
)

// judge prints the totals, and returns all that is wrong.
func (f *fleet) judge(ctx context.Context, t truth, samples []sample, out io.Writer) error {
	told, err := f.readTold()
	if err != nil {
		return err
	}
	recorded, err := f.readLedgers(ctx)
	if err != nil {
		return err
	}
	duplicates, untrue := duplicatesIn(t.Performed), append(untrueIn(told, t.Performed, "its caller"), untrueIn(recorded, t.Performed, "the ledger")...)
	done, failed := f.done.Load(), f.failed.Load()
	fmt.Fprintf(out, "errands: %d, of which %d failed; %d more were skipped\n", done, failed, f.skipped.Load())
	if last := f.lastFailure.Load(); last != nil {
		fmt.Fprintln(out, "the last failure:", *last)
	}
	fmt.Fprintf(out, "requests: %d, with %d faults (%.1f%%)\n", t.Requests, t.Faults, 100*float64(t.Faults)/float64(max(t.Requests, 1)))
	fmt.Fprintf(out, "refreshes: %d; sign-ins lost with a refresh's answer: %d; made again: %d\n", t.Refreshes, t.RefreshesAfterLoss, f.signedInAgain.Load())
	fmt.Fprintf(out, "purchases: %d tried, %d performed, %d still in doubt\n", len(told), len(t.Performed), count(recorded, operations.Unknown))
	fmt.Fprintf(out, "violations: %d\nreused refresh tokens: %d\nduplicate actions: %d\nuntrue outcomes: %d\n", len(t.Violations), t.RefreshReuses, len(duplicates), len(untrue))

	var wrong []error
	for _, list := range [][]string{t.Violations, duplicates, untrue} {
		for _, text := range list[:min(len(list), 10)] {
			wrong = append(wrong, errors.New(text))
		}
	}
	if t.RefreshReuses > 0 {
		wrong = append(wrong, errors.New("a refresh token was used again after its replacement had arrived"))
	}
	if len(t.Performed) == 0 || float64(failed) > float64(done)*(0.1+3*f.Faults) {
		wrong = append(wrong, errors.New("too little succeeded for the run to show anything"))
	}
	if err := errors.Join(append(wrong, growth(samples), ctx.Err())...); err != nil {
		return err
	}
	fmt.Fprintln(out, "heap and goroutines: flat")
	return nil
}

// outcomes are by a purchase's note.
type outcomes map[string]operations.Outcome

func (f *fleet) readTold() (outcomes, error) {
	if _, err := f.told.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	told, lines := outcomes{}, bufio.NewScanner(f.told)
	for lines.Scan() {
		note, outcome, _ := strings.Cut(lines.Text(), "\t")
		told[note] = operations.Outcome(outcome)
	}
	return told, lines.Err()
}

// readLedgers returns the outcome of each purchase's last revision.
func (f *fleet) readLedgers(ctx context.Context) (outcomes, error) {
	recorded := outcomes{}
	for user := range f.Users {
		for a, err := range f.agents[0].User(account(user).Name).Ledger(ctx) {
			if err != nil {
				return nil, err
			}
			// The Company's terms have the note at the top, and a confirmation in its request.
			var terms struct {
				Note            string
				Body, Arguments struct{ Note string }
			}
			if err := json.Unmarshal(a.Terms, &terms); err != nil {
				return nil, err
			}
			if a.Next == "" {
				recorded[cmp.Or(terms.Note, terms.Body.Note, terms.Arguments.Note)] = a.Outcome
			}
		}
	}
	return recorded, nil
}

func count(all outcomes, outcome operations.Outcome) (n int) {
	for _, o := range all {
		if o == outcome {
			n++
		}
	}
	return n
}

func duplicatesIn(performed map[string]int) (found []string) {
	for note, times := range performed {
		if times > 1 {
			found = append(found, fmt.Sprintf("%s was performed %d times", note, times))
		}
	}
	return found
}

// untrueIn compares what someone believes with what was performed.
func untrueIn(believed outcomes, performed map[string]int, who string) (found []string) {
	for note := range performed {
		if outcome := believed[note]; outcome != operations.Performed && outcome != operations.Unknown {
			found = append(found, fmt.Sprintf("%s was performed, but %s has %q", note, who, outcome))
		}
	}
	for note, outcome := range believed {
		if outcome == operations.Performed && performed[note] == 0 {
			found = append(found, fmt.Sprintf("%s was not performed, but %s has it so", note, who))
		}
	}
	return found
}

// growth compares the least of the last third of the samples with that of the
// middle third. In the first, pools and caches fill. The least is what stays when
// errands under way are left aside.
func growth(samples []sample) error {
	third := len(samples) / 3
	if third == 0 {
		return errors.New("the run was too short to tell whether it is flat")
	}
	before, after := least(samples[third:2*third]), least(samples[len(samples)-third:])
	var errs []error
	if after.heap > before.heap+before.heap/20+1<<20 {
		errs = append(errs, fmt.Errorf("the heap grew from %d KiB to %d KiB, which is more than 5%% and 1 MiB", before.heap>>10, after.heap>>10))
	}
	if after.goroutines > before.goroutines+workers {
		errs = append(errs, fmt.Errorf("the goroutines grew from %d to %d", before.goroutines, after.goroutines))
	}
	return errors.Join(errs...)
}

func least(samples []sample) sample {
	floor := samples[0]
	for _, s := range samples {
		floor = sample{min(floor.heap, s.heap), min(floor.goroutines, s.goroutines)}
	}
	return floor
}
