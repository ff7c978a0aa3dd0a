package main

import (
	"strings"

	"wasmill"
)

func domainOf(email string) (*string, error) {
	at := strings.LastIndex(email, "@")
	if at < 0 {
		return nil, nil
	}
	domain := email[at+1:]
	return &domain, nil
}

func init() {
	wasmill.Scalar("domain_of", domainOf).Doc("The part of an address after the @.")
}

// Go requires it, and wasmill never calls it.
func main() {}
