package main

import (
	"fmt"

	"wasmill"
)

type entry struct{ Amount float64 }

var ledger struct{ URL string }

func report(entries []entry) error {
	total := 0.0
	for _, entry := range entries {
		total += entry.Amount
	}
	message := fmt.Sprintf("%d payments came to %.2f", len(entries), total)
	if ledger.URL == "" {
		fmt.Println(message)
		return nil
	}
	response, err := wasmill.Fetch(wasmill.Request{Method: "POST", URL: ledger.URL, Body: []byte(message)})
	if err != nil {
		return err
	}
	return response.Err()
}

func init() {
	wasmill.ForeachBatch("report", report).Params(&ledger).
		Doc("Posts one message about many payments, or without a URL prints it.")
}

// Go requires it, and wasmill never calls it.
func main() {}
