package local_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/local"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "errand")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	agent, err := local.Open(ctx, dir, poppy.Config{ClientID: "https://agent.example/agent.json", Name: "Errand"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = agent.Close(ctx) }()

	fmt.Println(agent)
	// Output: poppy.Agent(https://agent.example/agent.json)
}
