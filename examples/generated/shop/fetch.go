//go:build ignore

// Fetch saves the test Company's description as openapi.json.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func main() {
	if err := fetch(); err != nil {
		log.Fatal(err)
	}
}

func fetch() error {
	company, err := poppytest.New(&poppytest.Options{InMemory: true})
	if err != nil {
		return err
	}
	defer company.Close()
	resp, err := company.Client().Get(company.DescriptionURL())
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var description json.RawMessage
	if err := json.NewDecoder(resp.Body).Decode(&description); err != nil {
		return err
	}
	text, err := json.MarshalIndent(description, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile("openapi.json", append(text, '\n'), 0o644)
}
