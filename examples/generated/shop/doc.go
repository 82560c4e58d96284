// Package shop is the test Company's API client, exactly as oapi-codegen writes
// it for the three operations that the example calls. It knows nothing of Poppy.
package shop

//go:generate go run fetch.go
//go:generate go run github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@v2.9.0 -package shop -generate types,client -include-operation-ids searchProducts,listOrders,cancelOrder -o shop.gen.go openapi.json
