package poppytest_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func ExampleNew() {
	co, err := poppytest.New(&poppytest.Options{Version: "0.4"})
	if err != nil {
		log.Fatal(err)
	}
	defer co.Close()

	resp, err := co.Client().Get("https://shop.example/.well-known/poppy.json")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	var document struct {
		Version string `json:"protocol_version"`
	}
	if err := json.NewDecoder(resp.Body).Decode(&document); err != nil {
		log.Fatal(err)
	}
	fmt.Println(document.Version, co.Identifier())
	// Output: 0.4 https://id.shop.example
}

func ExampleCompany_TakeViolations() {
	co, err := poppytest.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer co.Close()

	// A plain client sends no Session header.
	resp, err := co.Client().Get(co.APIURL("/products"))
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.StatusCode, co.TakeViolations(poppytest.BadSession))
	// Output: 400 [bad Session header: GET https://api.shop.example/v1/products: the request has 0 Poppy-Session headers]
}
