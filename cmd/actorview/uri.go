package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
)

var errInvalidURI = errors.New("the URI is not a valid connection string: " +
	"write mongodb://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS with options that the driver knows, " +
	"and percent-encode any of : / ? @ % in the user and the password")

// parseURI returns the client options of a connection string, and the database
// in its path. Its errors never quote the driver's, which can hold any part of
// a password that was not encoded.
func parseURI(uri string) (opts *options.ClientOptions, database string, err error) {
	// The driver would take what follows an @ in a password for the host,
	// and hosts are logged.
	_, afterUser, _ := strings.Cut(uri, "@")
	if hostsAndPath, _, _ := strings.Cut(afterUser, "?"); strings.Contains(hostsAndPath, "@") {
		return nil, "", errInvalidURI
	}

	parsed, err := connstring.ParseAndValidate(uri)
	if err == nil {
		opts = options.Client().ApplyURI(uri)
		err = opts.Validate()
	}
	if err == nil {
		return opts, parsed.Database, nil
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return nil, "", fmt.Errorf("cannot look up the host of the mongodb+srv URI (%s): check its name, and this machine's DNS", lookup.Err)
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, "", fmt.Errorf("cannot read a TLS file that the URI names (%w): check its path and permissions", file.Err)
	}
	return nil, "", errInvalidURI
}

// hideConnectionStrings cuts out of a message each input that looks like a
// connection string. A URI given in the wrong place, such as without --uri,
// comes back quoted in an error.
func hideConnectionStrings(message string, inputs []string) string {
	for _, input := range inputs {
		_, secret, isURI := strings.Cut(input, "://")
		if !isURI || secret == "" {
			continue
		}
		for _, form := range []string{secret, strings.Trim(strconv.Quote(secret), `"`)} {
			message = strings.ReplaceAll(message, "://"+form, "://…")
		}
	}
	return message
}
