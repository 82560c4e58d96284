package operations_test

import (
	"reflect"
	"testing"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

func TestAReferenceOfALaterFormDoesNotCostTheAlternative(t *testing.T) {
	var got operations.Alternative
	err := strictjson.Unmarshal([]byte(`{"instructions":"i","references":[
		{"type":"app","url":{"ios":"a"}},{"type":"web","url":"https://shop.example/a"}]}`), &got)
	want := operations.Alternative{Instructions: "i", References: []operations.Reference{{Type: "web", URL: "https://shop.example/a"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
