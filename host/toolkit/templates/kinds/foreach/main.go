package main

import (
	"fmt"

	"wasmill"
)

type charge struct {
	Card   string
	Amount float64
}

var webhook struct{ URL string }

func notify(in charge) error {
	message := fmt.Sprintf("%s paid %.2f", in.Card, in.Amount)
	if webhook.URL == "" {
		fmt.Println(message)
		return nil
	}
	response, err := wasmill.Fetch(wasmill.Request{Method: "POST", URL: webhook.URL, Body: []byte(message)})
	if err != nil {
		return err
	}
	return response.Err()
}

func init() {
	wasmill.Foreach("notify", notify).Params(&webhook).
		Doc("Posts a message about each payment, or without a URL prints it.")
}

// Go requires it, and wasmill never calls it.
func main() {}
