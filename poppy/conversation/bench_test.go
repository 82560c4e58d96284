package conversation_test

import (
	"bufio"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// generated serves a conversation whose ID is its number of events, and keeps none.
func generated(stream bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		total, _ := strconv.Atoi(r.PathValue("id"))
		n, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Query().Get("cursor"), "e"))
		var events []string
		switch {
		case !stream:
			for ; n < total && len(events) < 500; n++ {
				events = append(events, message(n+1))
			}
		case wantsStream(r) && n < total:
			writeStream(w, "")
			out := bufio.NewWriter(w)
			for ; n < total; n++ {
				_, _ = out.WriteString("data: " + message(n+1) + "\n\n")
			}
			_ = out.Flush()
			return
		}
		writePage(w, !stream && n < total, n == total, events...)
	}
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkReadingManyEvents reports the time for 100,000 events over that for
// 10,000, where 10 is in proportion, and the heap that is live at the last of each.
func BenchmarkReadingManyEvents(b *testing.B) {
	for name, stream := range map[string]bool{"stream": true, "pages": false} {
		b.Run(name, func(b *testing.B) {
			co := poppytest.Start(b, &poppytest.Options{InMemory: true, HTTP1: true, MaxLog: -1})
			co.Handle("GET "+co.ConversationURL()+"/{id}/events", generated(stream))
			client := must(conversation.New(agenttest.Open(b, agenttest.New(b, co).User("alice"), co, nil), nil))(b)
			read := func(total int) (ns, heap float64) {
				conv := must(client.Restore(conversation.Saved{ID: strconv.Itoa(total)}))(b)
				before, began, n := liveHeap(), time.Now(), 0
				for event, err := range conv.Events(b.Context()) {
					if _, ok := must(event, err)(b).(*conversation.Message); !ok {
						continue
					}
					n++
					if n == total {
						ns, heap = float64(time.Since(began)), liveHeap()-before
					}
				}
				if n != total {
					b.Fatalf("read %d of %d", n, total)
				}
				return ns, heap
			}
			read(1000)
			var ratios []float64
			for b.Loop() {
				few, fewHeap := read(10_000)
				many, manyHeap := read(100_000)
				ratios = append(ratios, many/few)
				b.ReportMetric(many/100_000, "ns/event")
				b.ReportMetric(fewHeap/1024, "KiB-at-10k")
				b.ReportMetric(manyHeap/1024, "KiB-at-100k")
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "ratio")
		})
	}
}
