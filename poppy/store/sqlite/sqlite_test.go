package sqlite

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/internal/durable"
	"github.com/poppygo/poppy-go/poppy/store/storetest"
)

var (
	never   time.Time
	patient = &Options{Timeout: time.Minute}
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func tempPath(tb testing.TB) string { return filepath.Join(tb.TempDir(), "state.db") }

func open(tb testing.TB, path string, opts *Options) *Store {
	s := must(Open(context.Background(), path, opts))
	tb.Cleanup(func() { check(s.Close()) })
	return s
}

func execute(path, script string) {
	db := must(sql.Open("sqlite", path))
	must(db.Exec(script))
	check(db.Close())
}

func TestSQLiteKeepsTheContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, tempPath(t), patient) })
}

func TestFilesArePrivateToTheirOwner(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no file modes")
	}
	for name, prepare := range map[string]func(path string){
		"new":     func(string) {},
		"touched": func(path string) { check(os.WriteFile(path, nil, 0o644)) },
		"restored": func(path string) {
			check(must(Open(t.Context(), path, patient)).Close())
			check(os.Chmod(path, 0o644))
		},
	} {
		path := tempPath(t)
		prepare(path)
		must(open(t, path, patient).Swap(t.Context(), "key", 0, []byte("value"), never))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			if mode := must(os.Stat(path + suffix)).Mode(); mode != 0o600 {
				t.Errorf("%s: state.db%s has mode %v", name, suffix, mode)
			}
		}
	}
}

func TestPathsAreTakenLiterallyAndFoldersCreated(t *testing.T) {
	names := []string{"my state.db", "a#b.db", "100%.db", "%41.db", "it's é&+=.db"}
	if runtime.GOOS != "windows" {
		names = append(names, "a?mode=ro", "file:state.db", `a\b`)
	}
	t.Chdir(t.TempDir())
	for _, name := range names {
		path := filepath.Join(name, "deeper", name)
		s := must(Open(t.Context(), path, patient))
		must(s.Swap(t.Context(), "key", 0, []byte("planted"), never))
		check(s.Close())
		if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 1 || !bytes.Contains(must(os.ReadFile(path)), []byte("planted")) {
			t.Errorf("%q: the record is not in that file; the folder holds %v", name, files)
		}
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	text := func(s string) func(string) {
		return func(path string) { check(os.WriteFile(path, []byte(s), 0o644)) }
	}
	for name, tc := range map[string]struct {
		prepare func(path string)
		want    string
	}{
		"one byte":   {text("\n"), "not a SQLite database"},
		"short text": {text("{}\n"), "not a SQLite database"},
		"long text":  {text(strings.Repeat("a diary\n", 1000)), "not a SQLite database"},
		"foreign":    {func(path string) { execute(path, "CREATE TABLE records (x)") }, "another application's database"},
		"newer": {func(path string) {
			check(must(Open(t.Context(), path, patient)).Close())
			execute(path, "PRAGMA user_version = 7")
		}, "format 7, written by a newer release"},
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			tc.prepare(path)
			before, mode := must(os.ReadFile(path)), must(os.Stat(path)).Mode()
			_, err := Open(t.Context(), path, patient)
			if err == nil || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), "state.db") ||
				errors.Is(err, store.ErrNewerFormat) != (name == "newer") {
				t.Errorf("got %v, want %q", err, tc.want)
			}
			if !bytes.Equal(must(os.ReadFile(path)), before) || must(os.Stat(path)).Mode() != mode || len(must(os.ReadDir(filepath.Dir(path)))) != 1 {
				t.Error("the file or its folder was changed")
			}
		})
	}
	for path, want := range map[string]string{"": "name a file", ":memory:": "NewMemory", t.TempDir(): "is a folder"} {
		if _, err := Open(t.Context(), path, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%q): got %v, want %q", path, err, want)
		}
	}
}

func TestLockedFileFailsWritesInBoundedTimeAndStillReads(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, patient)
	version := must(s.Swap(t.Context(), "key", 0, []byte("value"), never))
	holder := must(open(t, path, patient).writer.Begin())

	hasty := *s
	hasty.timeout = 500 * time.Millisecond
	_, byOption := hasty.Swap(t.Context(), "key", version, []byte("other"), never)
	if !errors.Is(byOption, context.DeadlineExceeded) || !strings.Contains(byOption.Error(), "locked by another") {
		t.Errorf("past Timeout: %v", byOption)
	}
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	if _, err := s.Swap(ctx, "key", version, []byte("other"), never); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	if got := must(open(t, path, patient).Get(t.Context(), "key")); got.Version != version {
		t.Errorf("while locked, read %+v", got)
	}
	time.AfterFunc(100*time.Millisecond, func() { check(holder.Rollback()) })
	must(s.Swap(t.Context(), "key", version, []byte("waited for the lock"), never))
}

func TestCallsCancelledMidwayLeaveNoLockBehind(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, patient)
	for i := range 300 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*3*time.Microsecond)
		_, _ = s.Swap(ctx, fmt.Sprint(i), 0, []byte("value"), never)
		cancel()
	}
	must(open(t, path, nil).Swap(t.Context(), "from another", 0, []byte("value"), never))
	must(s.Swap(t.Context(), "from the same", 0, []byte("value"), never))
}

func TestEveryCommitIsSynced(t *testing.T) {
	var level int
	check(open(t, tempPath(t), patient).writer.QueryRow("PRAGMA synchronous").Scan(&level))
	if level != 2 {
		t.Errorf("synchronous is %d, want FULL", level)
	}
}

func TestExpiredRecordsLeaveTheFileInBatches(t *testing.T) {
	path := tempPath(t)
	s := must(Open(t.Context(), path, patient))
	s.stopSweeper()
	must(s.Swap(t.Context(), "for ever", 0, []byte("value"), time.Unix(1<<62, 0)))
	must(s.writer.Exec(`WITH n(i) AS (VALUES (1) UNION ALL SELECT i+1 FROM n WHERE i < 1000)
		INSERT INTO records SELECT CAST(i AS BLOB), i, 1, CAST('planted' AS BLOB) FROM n`))
	if n := must(s.sweep(t.Context())); n != durable.SweepBatch {
		t.Errorf("one sweep deleted %d", n)
	}
	check(s.Close())

	s = must(Open(t.Context(), path, patient))
	for count, deadline := 0, time.Now().Add(50*time.Second); count != 1; time.Sleep(10 * time.Millisecond) {
		check(s.readers.QueryRow("SELECT count(*) FROM records").Scan(&count))
		if count == 0 || time.Now().After(deadline) {
			t.Fatalf("%d records are left, want 1", count)
		}
	}
	check(s.Close())
	if bytes.Contains(must(os.ReadFile(path)), []byte("planted")) {
		t.Error("an expired value is still in the file")
	}
}

func TestManyOpenANewFileAtOnce(t *testing.T) {
	for range 5 {
		path := filepath.Join(t.TempDir(), "new", "state.db")
		var wg sync.WaitGroup
		for i := range 6 {
			wg.Go(func() { must(open(t, path, patient).Swap(t.Context(), fmt.Sprint(i), 0, []byte("value"), never)) })
		}
		wg.Wait()
		if page := must(open(t, path, patient).List(t.Context(), "", "", 10)); len(page) != 6 {
			t.Fatalf("%d of 6 records", len(page))
		}
	}
}

const counterFile = "POPPY_TEST_COUNTER_FILE"

func TestMain(m *testing.M) {
	if path := os.Getenv(counterFile); path != "" {
		log.Fatal(countForEver(path))
	}
	os.Exit(m.Run())
}

// countForEver increments a counter, and prints each value that it committed.
func countForEver(path string) error {
	ctx := context.Background()
	s := must(Open(ctx, path, patient))
	for {
		record := must(s.Get(ctx, "counter"))
		n, _ := strconv.Atoi(string(record.Value))
		switch _, err := s.Swap(ctx, "counter", record.Version, []byte(strconv.Itoa(n+1)), never); {
		case err == nil:
			fmt.Println(n + 1)
		case !errors.Is(err, store.ErrConflict):
			return err
		}
	}
}

func TestProcessesShareAFileAndKillsLoseNoCommit(t *testing.T) {
	const processes, commits = 4, 25
	path := tempPath(t)
	var mu sync.Mutex
	claimed, highest := map[int]bool{}, 0
	var wg sync.WaitGroup
	for range processes {
		cmd := exec.CommandContext(t.Context(), must(os.Executable()))
		cmd.Env, cmd.Stderr = append(os.Environ(), counterFile+"="+path), os.Stderr
		lines := bufio.NewScanner(must(cmd.StdoutPipe()))
		check(cmd.Start())
		wg.Go(func() {
			seen := 0
			for lines.Scan() {
				seen++
				if seen == commits {
					check(cmd.Process.Kill())
				}
				n := must(strconv.Atoi(lines.Text()))
				mu.Lock()
				if claimed[n] {
					t.Errorf("two processes committed %d", n)
				}
				claimed[n], highest = true, max(highest, n)
				mu.Unlock()
			}
			if err := cmd.Wait(); seen < commits {
				t.Errorf("a process ended after %d commits: %v", seen, err)
			}
		})
	}
	wg.Wait()
	// Each may have been killed between a commit and printing it.
	stored := must(strconv.Atoi(string(must(open(t, path, patient).Get(t.Context(), "counter")).Value)))
	if stored < highest || stored > len(claimed)+processes {
		t.Errorf("the counter is %d after %d commits, of which the highest was %d", stored, len(claimed), highest)
	}
}

func BenchmarkSQLite(b *testing.B) {
	for _, size := range []int{10_000, 100_000, 1_000_000} {
		s := open(b, tempPath(b), patient)
		must(s.writer.Exec(`WITH n(i) AS (VALUES (0) UNION ALL SELECT i+1 FROM n WHERE i < ?)
			INSERT INTO records SELECT CAST(format('user/%07d', i) AS BLOB), 1, NULL, randomblob(200) FROM n`, size))
		next := 0
		run := func(name string, call func(ctx context.Context, key string)) {
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				for b.Loop() {
					next = (next + 7919) % size
					call(b.Context(), fmt.Sprintf("user/%07d", next))
				}
			})
		}
		run("Get", func(ctx context.Context, key string) { must(s.Get(ctx, key)) })
		run("List10", func(ctx context.Context, key string) { must(s.List(ctx, "user/", key, 10)) })
		run("GetAndSwap", func(ctx context.Context, key string) {
			r := must(s.Get(ctx, key))
			r.Value[0]++
			must(s.Swap(ctx, key, r.Version, r.Value, never))
		})
	}
}
