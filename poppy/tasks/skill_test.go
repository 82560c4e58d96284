package tasks_test

import (
	"io"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tasks"
)

func skills(list ...poppytest.Skill) poppytest.TasksOptions {
	return poppytest.TasksOptions{Skills: list}
}

func (w fixture) skill(name string) *tasks.Skill {
	w.Helper()
	skill, err := w.client.OpenSkill(w.Context(), name)
	if err != nil {
		w.Fatal(err)
	}
	return skill
}

func (w fixture) download(url string) []byte {
	w.Helper()
	client := w.Company.Client()
	defer client.CloseIdleConnections()
	resp, err := client.Get(url)
	if err != nil {
		w.Fatal(err)
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return data
}

// The Company would record a Session header or a token at a skill's URL.
func TestEachFormOfSkillIsAFileSystemFetchedWithoutTheSession(t *testing.T) {
	files := map[string]string{"SKILL.md": "steps", "scripts/run.sh": "exit 1"}
	run(t, skills(
		poppytest.Skill{Name: "md", Files: map[string]string{"SKILL.md": "steps"}},
		poppytest.Skill{Name: "tar", Files: files}, poppytest.Skill{Name: "zip", Files: files, Zip: true},
	), nil, func(w fixture) {
		agenttest.SignIn(w, w.session)
		for name, want := range map[string][]string{"md": {"SKILL.md"}, "tar": {"SKILL.md", "scripts/run.sh"}, "zip": {"SKILL.md", "scripts/run.sh"}} {
			skill := w.skill(name)
			if err := fstest.TestFS(skill, want...); err != nil || skill.Text() != "steps" || skill.Info().Name != name {
				w.Errorf("%s: %q, %v", name, skill.Text(), err)
			}
		}
		_, err := w.client.OpenSkill(w.Context(), "other")
		w.wantError(err, tasks.ErrNoSkill, `"other"`)
	})
}

func TestASkillsTextIsCleanHoweverItWasSaved(t *testing.T) {
	for _, saved := range []string{"é\nb", "\ufeffé\r\nb", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00"} {
		run(t, skills(poppytest.Skill{Name: "s", Files: map[string]string{"SKILL.md": saved}}), nil, func(w fixture) {
			skill := w.skill("s")
			if raw, _ := fs.ReadFile(skill, "SKILL.md"); skill.Text() != "é\nb" || string(raw) != saved {
				w.Errorf("%q gave %q and %q", saved, skill.Text(), raw)
			}
		})
	}
}

func TestTheDigestIsCheckedBeforeAnythingElse(t *testing.T) {
	wrong, escaping := "sha256:"+strings.Repeat("0", 64), map[string]string{"SKILL.md": "s", "../x": "x"}
	run(t, skills(
		poppytest.Skill{Name: "md", Files: map[string]string{"SKILL.md": "s"}, Digest: wrong},
		poppytest.Skill{Name: "garbage", Archive: []byte("no archive"), Digest: wrong},
		poppytest.Skill{Name: "escaping", Files: escaping, Digest: wrong},
		poppytest.Skill{Name: "honestly-escaping", Files: escaping},
	), nil, func(w fixture) {
		for _, name := range []string{"md", "garbage", "escaping"} {
			_, err := w.client.OpenSkill(w.Context(), name)
			w.wantError(err, tasks.ErrDigest, wrong)
		}
		_, err := w.client.OpenSkill(w.Context(), "honestly-escaping")
		w.wantError(err, tasks.ErrUnsafe, `"../x"`)
	})
}

func TestASkillIsReusedByItsHeadersAndFollowsAnUpdate(t *testing.T) {
	version := func(text string) poppytest.TasksOptions {
		return poppytest.TasksOptions{MaxAge: time.Hour, Skills: []poppytest.Skill{{Name: "s", Files: map[string]string{"SKILL.md": text}}}}
	}
	run(t, version("old"), nil, func(w fixture) {
		w.skill("s")
		w.Company.Reconfigure(func(o *poppytest.Options) { o.Tasks = version("new") })
		if got := w.skill("s").Text(); got != "old" {
			w.Errorf("while fresh: %q", got)
		}
		w.wantRequests("*/SKILL.md", 1)
		time.Sleep(6 * time.Minute)
		if got := w.skill("s").Text(); got != "new" {
			w.Errorf("with a stale index: %q", got)
		}
	})
}

func TestASkillOfAnEndedSessionIsGone(t *testing.T) {
	run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
		w.skill("cancel-an-order")
		w.Company.Reconfigure(func(o *poppytest.Options) { o.Tasks.Skills = []poppytest.Skill{} })
		w.Company.EndSessions()
		agenttest.Get(w, w.session, w.Company.APIURL("/products"))
		_, err := w.client.OpenSkill(w.Context(), "cancel-an-order")
		w.wantError(err, tasks.ErrNoSkill, "cancel-an-order")
	})
}

func TestASkillCanComeFromAnotherHostButOnlyByHTTPS(t *testing.T) {
	run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
		archive := w.download(w.coverage().Skills[1].URL)
		w.Company.Network().Handle("cdn.example", http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			// As some servers label every .gz file.
			rw.Header().Set("Content-Encoding", "gzip")
			rw.Header().Set("Content-Type", "application/x-tar")
			_, _ = rw.Write(archive)
		}))
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect, Path: "*.tar.gz", Location: "http://cdn.example/9f"})
		_, err := w.client.OpenSkill(w.Context(), "cancel-an-order")
		w.wantError(err, nil, "redirect refused")
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect, Path: "*.tar.gz", Location: "https://cdn.example/9f"})
		if _, err := fs.Stat(w.skill("cancel-an-order"), "references/statuses.md"); err != nil {
			w.Error(err)
		}
	})
}

func TestASkillOverALimitGetsAnErrorThatNamesIt(t *testing.T) {
	big := map[string]string{"SKILL.md": strings.Repeat("x", 1<<16), "a": "", "b": ""}
	for want, opts := range map[string]tasks.Options{"of 100 bytes": {MaxDownloadBytes: 100}, "of 8 KiB": {MaxUnpackedBytes: 8 << 10}, "of 2 entries": {MaxEntries: 2}} {
		run(t, skills(poppytest.Skill{Name: "tar", Files: big}, poppytest.Skill{Name: "zip", Files: big, Zip: true}), &opts, func(w fixture) {
			for _, name := range []string{"tar", "zip"} {
				_, err := w.client.OpenSkill(w.Context(), name)
				w.wantError(err, poppy.ErrTooLarge, want)
			}
			w.wantRequests("/poppy/skills/*", 2)
		})
	}
	run(t, poppytest.TasksOptions{}, &tasks.Options{DownloadTimeout: time.Second}, func(w fixture) {
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: "*/SKILL.md", Duration: time.Hour})
		_, err := w.client.OpenSkill(w.Context(), "choose-a-kettle")
		w.wantError(err, nil, "time limit of 1s")
	})
}
