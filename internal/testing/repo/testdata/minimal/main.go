// Minimal imports only poppy, and makes an Agent.
package main

import (
	"fmt"

	"github.com/poppygo/poppy-go/poppy"
)

func main() {
	fmt.Println(poppy.New(poppy.Config{}))
}
