package live

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// Identity is who a token stands for.
type Identity struct {
	// User is a string, ObjectId, integer or UUID.
	User bson.RawValue
	// Partition may be view.NoPartition only with Global.
	Partition view.Partition
	// Global gives access to the views with partitioning "none".
	Global bool
	// Expires is when the socket closes, unless the token is renewed. It is required.
	Expires time.Time
}

// Authenticator checks a token. Its error is logged, and not shown to the client.
type Authenticator func(ctx context.Context, token string) (Identity, error)

// validate holds for whatever an Authenticator returns, so a host's slip lets nobody in.
func (i Identity) validate() error {
	_, isID := view.PartitionOf(i.User)
	switch {
	case i.User.IsZero() || i.User.Validate() != nil || isID != nil || isEmptyText(i.User):
		return errors.New("the token names no user: a string, ObjectId, integer or UUID")
	case i.Partition.IsNone() && !i.Global || isEmptyText(i.Partition.Value()):
		return errors.New("the token names no partition")
	case !time.Now().Before(i.Expires):
		return errors.New("the token has expired, or has no expiry")
	}
	return nil
}

func isEmptyText(v bson.RawValue) bool {
	text, ok := v.StringValueOK()
	return ok && text == ""
}

// sameAs reports whether two identities have the same rights.
func (i Identity) sameAs(other Identity) bool {
	return value.Key(i.User) == value.Key(other.User) && i.Partition.Equal(other.Partition) && i.Global == other.Global
}

// HS256 checks JWTs that are signed with a secret.
func HS256(secret []byte) (Authenticator, error) {
	if len(secret) == 0 {
		return nil, errors.New("the secret is empty")
	}
	return checkJWT(slices.Clone(secret), "HS256"), nil
}

// PublicKey checks JWTs with an RSA, ECDSA or Ed25519 key, given in PEM as a
// public key or a certificate.
func PublicKey(text []byte) (Authenticator, error) {
	key, err := parsePublicKey(text)
	if err != nil {
		return nil, err
	}
	switch key.(type) {
	case *rsa.PublicKey:
		return checkJWT(key, "RS256", "RS384", "RS512", "PS256", "PS384", "PS512"), nil
	case *ecdsa.PublicKey:
		return checkJWT(key, "ES256", "ES384", "ES512"), nil
	case ed25519.PublicKey:
		return checkJWT(key, "EdDSA"), nil
	}
	return nil, fmt.Errorf("a %T cannot check a JWT; use an RSA, ECDSA or Ed25519 key", key)
}

func parsePublicKey(text []byte) (any, error) {
	block, _ := pem.Decode(text)
	switch {
	case block == nil:
		return nil, errors.New("the key is not in PEM")
	case block.Type == "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case block.Type == "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case block.Type == "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("the PEM block is a %s; give a PUBLIC KEY or a CERTIFICATE", block.Type)
}

func checkJWT(key any, methods ...string) Authenticator {
	parser := jwt.NewParser(jwt.WithValidMethods(methods), jwt.WithExpirationRequired(), jwt.WithJSONNumber())
	return func(_ context.Context, token string) (Identity, error) {
		claims := jwt.MapClaims{}
		if _, err := parser.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return key, nil }); err != nil {
			return Identity{}, err
		}
		return identityOf(claims)
	}
}

func identityOf(claims jwt.MapClaims) (identity Identity, err error) {
	claim := func(name string) bson.RawValue {
		text, _ := json.Marshal(claims[name]) // It came from JSON.
		return parseJSON(text)
	}
	if identity.User = claim("sub"); claims["user"] != nil {
		identity.User = claim("user")
	} else if identity.User.Type != bson.TypeString {
		return Identity{}, errors.New("the token needs sub, a string, or user")
	}
	if claims["part"] != nil {
		if identity.Partition, err = view.PartitionOf(claim("part")); err != nil {
			return Identity{}, errors.New("the token's part is not a string, ObjectId, integer or UUID")
		}
	}
	expires, err := claims.GetExpirationTime()
	if err != nil {
		return Identity{}, err
	}
	identity.Global, identity.Expires = claims["global"] == true, expires.Time
	return identity, nil
}
