package strictjson_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

func TestUnmarshal_EmptyListForAnObject(t *testing.T) {
	type inner struct{ A int }
	var got struct {
		Map     map[string]int
		Pointer *inner
		Items   []inner
		Raw     json.RawMessage
		Any     any
	}
	err := strictjson.Unmarshal([]byte(`{"Map": [ ], "Pointer":[], "Items":[{"A":1} , []], "Raw":[], "Any":[]}`), &got)
	if text := fmt.Sprintf("%v %v %v %s %v", got.Map, got.Pointer, got.Items, got.Raw, got.Any); err != nil || text != "map[] &{0} [{1} {0}] [] []" {
		t.Errorf("got %s, %v", text, err)
	}
	for _, text := range []string{`{"Map":[1]}`, `{"Pointer":[[]]}`, `{"Items":[{"A":[]}]}`, `[]`} {
		if strictjson.Unmarshal([]byte(text), &got) == nil {
			t.Errorf("%s was taken", text)
		}
	}
}
