package speed

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const readPath = `"/things#/{id}":{"get":{"operationId":"read#","summary":"Reads one of the things of kind #.","tags":["kind#"],
"parameters":[{"name":"id","in":"path","required":true,"schema":{"type":"string"}}]}}`

func allocatedBy(call func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestCatalog_NewSetCostsTheSameAtAnySize(t *testing.T) {
	for _, descriptions := range []int{1, 2} {
		var allocated []uint64
		var live []int64
		for _, size := range []int{100, 1000, 10_000} {
			synctest.Test(t, func(t *testing.T) {
				p := (&publishers{descriptions: descriptions, description: described(joined(size/descriptions, readPath), "0")}).start(t, poppy.Limits{})
				name := must(tools.New(p.open(0), nil).Catalog(t.Context())).Entries[7].Name
				succeed := func(set *tools.Set, name, args string) {
					if r := set.Call(t.Context(), name, json.RawMessage(args)); r.Err != nil {
						t.Fatal(r.Err)
					}
				}
				var sets []*tools.Set
				turn := func() {
					set := tools.New(must(p.agent.User(fmt.Sprint("user", len(sets))).Open(t.Context(), "c0.example", nil)), nil)
					must(set.Tools(t.Context()))
					succeed(set, name, `{"id":"a"}`)
					sets = append(sets, set)
				}
				search := func() { succeed(sets[len(sets)-1], "poppy_search_tools", `{"query":"read a thing"}`) }
				turn()
				search()

				const users = 10
				var total uint64
				before := heapBytes()
				for range users {
					total += allocatedBy(turn)
					search()
				}
				allocated, live = append(allocated, total/users>>10), append(live, (heapBytes()-before)/users>>10)
				runtime.KeepAlive(sets)
			})
		}
		t.Logf("%d descriptions: a Set and a call allocate %v KiB, and after a search each holds %v KiB", descriptions, allocated, live)
		if allocated[2] > allocated[0]*3/2 || live[2] > live[0]+20 {
			t.Error("that grows with the catalog")
		}
	}
}

func TestCaches_ToolsMemory(t *testing.T) {
	const stated = 4 << 20
	for name, description := range map[string]string{
		"ordinary":   described(joined(100, ordinaryPath), "0"),
		"bare paths": described(joined(500, `"/#/a":{"get":{}}`), "0"),
		"words":      described(joined(50, `"/#":{"get":{"description":"`+strings.ReplaceAll(numbered(150, "w#x@ "), "@", "#")+`"}}`), "0"),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := (&publishers{descriptions: 1, description: description}).start(t, poppy.Limits{DescriptionCacheBytes: stated})
				p.wantWithin(stated, 8, func(s *poppy.Session) {
					set := tools.New(s, nil)
					// Each of these makes something that Users share.
					set.Call(t.Context(), "noSuchTool", nil)
					for _, e := range must(set.Catalog(t.Context())).Entries {
						if set.Call(t.Context(), e.Name, json.RawMessage(`{"unknown":1}`)).Err == nil {
							t.Fatal("an unknown argument was taken")
						}
					}
				})
			})
		})
	}
}
