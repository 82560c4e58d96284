package discovery_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/poppygo/poppy-go/discovery"
)

func ExampleCache() {
	// This Client reaches a Company in memory. Leave it out to reach real ones.
	cache := &discovery.Cache{Client: newShop().client()}

	company, err := cache.Discover(context.Background(), "https://Shop.Example/cart")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q at %s speaks Poppy %s\n", company.Name, company.Domain, company.Version)
	for _, api := range company.APIs {
		fmt.Println(api.Type, api.URL)
	}
	// Output:
	// "Kettle Shop" at shop.example speaks Poppy 1.0
	// mcp https://mcp.shop.example/v1
}

func ExampleInvalidError() {
	// A Company in memory, whose document names another host.
	client := newWeb().serve("https://bank.example/.well-known/poppy.json",
		`{"protocol_version":"1.0","organization":{"name":"Bank","domain":"app.bank.example"},"web":{}}`).client()

	_, err := client.Discover(context.Background(), "bank.example")
	if invalid, ok := errors.AsType[*discovery.InvalidError](err); ok && invalid.Path == "$.organization.domain" {
		fmt.Printf("%s points to %q\n", invalid.Want, invalid.Got)
	}
	// Output: bank.example points to "app.bank.example"
}

func ExampleClient_CheckFile() {
	report, err := new(discovery.Client).CheckFile(context.Background(), []byte(`{
		"protocol_version": "1.0",
		"organization": {"domain": "shop.example"},
		"apis": [{"type": "mcp", "url": "http://shop.example/mcp", "description": "Catalogue"}]
	}`))
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range report.Findings {
		fmt.Println(finding)
	}
	// Output:
	// error: $.organization.name: it is required, and missing (§3.1); add it, as a string
	// error: $.apis[0].url: "http://shop.example/mcp" is not an HTTPS URL (§3); write an absolute https:// URL with no user name
}

func ExampleParseDomain() {
	fmt.Println(discovery.ParseDomain(" https://Bücher.example/cart "))
	// Output: xn--bcher-kva.example <nil>
}
