package live

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"
)

const validClaims = `{"sub": "ann", "part": "a", "exp": 4102444800}`

// admit returns the identity that a socket would get for these claims.
func admit(t *testing.T, check Authenticator, method jwt.SigningMethod, key any, claims string) (Identity, error) {
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(claims), &fields))
	signed := jwt.MapClaims{}
	for name, v := range fields {
		signed[name] = v
	}
	token, err := jwt.NewWithClaims(method, signed).SignedString(key)
	require.NoError(t, err)
	identity, err := check(t.Context(), token)
	if err == nil {
		err = identity.validate()
	}
	return identity, err
}

func TestClaims(t *testing.T) {
	secret := []byte("secret")
	check, err := HS256(secret)
	require.NoError(t, err)
	const exp = `"exp": 4102444800`
	for claims, want := range map[string]string{
		`"sub": "ann", "part": "a", ` + exp:                                         `"ann" in a`,
		`"sub": "x", "user": 9007199254740993, "part": 5, ` + exp:                   `{"$numberLong":"9007199254740993"} in 5`,
		`"user": {"$oid": "0123456789abcdef01234567"}, "global": true, ` + exp:      `{"$oid":"0123456789abcdef01234567"} in null`,
		`"sub": "ann", "part": "a"`:                                                 "",
		`"sub": "ann", "part": "a", "exp": 0`:                                       "",
		`"sub": "ann", "part": "a", "exp": null`:                                    "",
		`"sub": "ann", "part": "a", "exp": "4102444800"`:                            "",
		`"sub": "ann", "part": "a", "nbf": 4102444700, ` + exp:                      "",
		`"sub": "ann", ` + exp:                                                      "",
		`"sub": "ann", "Part": "a", "Global": true, ` + exp:                         "",
		`"sub": "ann", "part": null, "global": 1, ` + exp:                           "",
		`"sub": "ann", "part": "", ` + exp:                                          "",
		`"sub": "ann", "part": ["a"], "global": true, ` + exp:                       "",
		`"sub": "ann", "part": {"$ne": "a"}, ` + exp:                                "",
		`"part": "a", ` + exp:                                                       "",
		`"sub": 5, "part": "a", ` + exp:                                             "",
		`"sub": "ann", "user": {"$regex": "", "$options": ""}, "part": "a", ` + exp: "",
	} {
		identity, err := admit(t, check, jwt.SigningMethodHS256, secret, "{"+claims+"}")
		if want == "" {
			require.Error(t, err, claims)
			continue
		}
		require.NoError(t, err, claims)
		require.Equal(t, want, identity.User.String()+" in "+identity.Partition.String())
	}
}

func TestOnlyTheSecretSigns(t *testing.T) {
	_, err := HS256(nil)
	require.Error(t, err)
	check, err := HS256([]byte("secret"))
	require.NoError(t, err)
	for method, key := range map[jwt.SigningMethod]any{
		jwt.SigningMethodHS256: []byte("another"),
		jwt.SigningMethodHS512: []byte("secret"),
		jwt.SigningMethodNone:  jwt.UnsafeAllowNoneSignatureType,
	} {
		_, err := admit(t, check, method, key, validClaims)
		require.ErrorIs(t, err, jwt.ErrTokenSignatureInvalid, method.Alg())
	}
}

func TestPublicKeys(t *testing.T) {
	for method, generate := range map[jwt.SigningMethod]func() (crypto.Signer, error){
		jwt.SigningMethodRS256: func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 1024) },
		jwt.SigningMethodES256: func() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) },
		jwt.SigningMethodEdDSA: func() (crypto.Signer, error) {
			_, key, err := ed25519.GenerateKey(rand.Reader)
			return key, err
		},
	} {
		key, err := generate()
		require.NoError(t, err)
		another, err := generate()
		require.NoError(t, err)
		der, err := x509.MarshalPKIXPublicKey(key.Public())
		require.NoError(t, err)
		text := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
		check, err := PublicKey(text)
		require.NoError(t, err)

		_, err = admit(t, check, method, key, validClaims)
		require.NoError(t, err)
		_, err = admit(t, check, method, another, validClaims)
		require.ErrorIs(t, err, jwt.ErrTokenSignatureInvalid)
		_, err = admit(t, check, jwt.SigningMethodHS256, text, validClaims)
		require.ErrorIs(t, err, jwt.ErrTokenSignatureInvalid, "the public key is no secret")
	}
	_, err := PublicKey(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY"}))
	require.ErrorContains(t, err, "give a PUBLIC KEY")
}
