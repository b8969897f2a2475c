package main

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"sort"
	"strings"
	"testing"
	"unicode/utf16"
)

type vector struct {
	Name, Key, Method, Nonce, URL string
	Created                       int64
	Number                        uint64
	Headers                       map[string]string
	Card                          map[string]any
	Challenge                     []byte `json:"challenge_base64"`
	Body                          []byte `json:"body_base64"`
	Payload                       []byte `json:"payload_base64"`
	Signature                     []byte `json:"signature_base64"`
	Valid                         bool
}

func TestVectors(t *testing.T) {
	var file struct {
		Keys map[string]struct {
			PEM string
			ID  string `json:"key_id"`
		}
		Calls, Frames, HTTP, Cards []vector
	}
	if err := json.Unmarshal(must(os.ReadFile("../signing-vectors.json")), &file); err != nil {
		t.Fatal(err)
	}
	keys := map[string]crypto.PublicKey{}
	for name, key := range file.Keys {
		block, _ := pem.Decode([]byte(key.PEM))
		keys[name] = must(x509.ParsePKIXPublicKey(block.Bytes))
		t.Run("keys/"+name, func(t *testing.T) {
			if id := must(keyID(keys[name])); id != key.ID {
				t.Errorf("the key id is %s", id)
			}
		})
	}
	check := func(section string, vectors []vector, judge func(vector) (payload []byte, valid bool)) {
		for _, v := range vectors {
			t.Run(section+"/"+v.Name, func(t *testing.T) {
				if payload, valid := judge(v); !bytes.Equal(payload, v.Payload) || valid != v.Valid {
					t.Errorf("the payload is %q, and valid is %t", payload, valid)
				}
			})
		}
	}

	check("calls", file.Calls, func(v vector) ([]byte, bool) {
		payload := callPayload(v.Method, file.Keys[v.Key].ID, v.Created, v.Nonce, v.Body)
		return payload, verify(keys[v.Key], payload, v.Signature, true)
	})
	check("frames", file.Frames, func(v vector) ([]byte, bool) {
		payload := framePayload(v.Challenge, v.Number, v.Body)
		return payload, verify(keys[v.Key], payload, v.Signature, true)
	})
	check("http", file.HTTP, func(v vector) ([]byte, bool) {
		base := signatureBase(v.Method, v.URL, v.Headers)
		signature := must(base64.StdEncoding.DecodeString(strings.Split(v.Headers["signature"], ":")[1]))
		short, long := sha256.Sum256(v.Body), sha512.Sum512(v.Body)
		digest, encode := v.Headers["content-digest"], base64.StdEncoding.EncodeToString
		intact := digest == "sha-256=:"+encode(short[:])+":" || digest == "sha-512=:"+encode(long[:])+":"
		return base, intact && verify(keys[v.Key], base, signature, false)
	})
	check("cards", file.Cards, func(v vector) ([]byte, bool) {
		jws := v.Card["signatures"].([]any)[0].(map[string]any)
		delete(v.Card, "signatures")
		payload := []byte(canonical(v.Card))
		input := jws["protected"].(string) + "." + base64.RawURLEncoding.EncodeToString(payload)
		signature := must(base64.RawURLEncoding.DecodeString(jws["signature"].(string)))
		return payload, verify(keys[v.Key], []byte(input), signature, false)
	})
}

// verify takes a P-256 signature in DER, or else as r and s.
func verify(key crypto.PublicKey, payload, signature []byte, der bool) bool {
	digest := sha256.Sum256(payload)
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		if der {
			return ecdsa.VerifyASN1(key, digest[:], signature)
		}
		return len(signature) == 64 &&
			ecdsa.Verify(key, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:]))
	case ed25519.PublicKey:
		return ed25519.Verify(key, payload, signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], signature) == nil
	}
	return false
}

func signatureBase(method, url string, headers map[string]string) (base []byte) {
	values := map[string]string{"@method": method, "@target-uri": url}
	for name, value := range headers {
		values[name] = value
	}
	_, parameters, _ := strings.Cut(headers["signature-input"], "=")
	names, _, _ := strings.Cut(parameters[1:], ")")
	for _, quoted := range strings.Fields(names) {
		base = fmt.Appendf(base, "%s: %s\n", quoted, values[strings.Trim(quoted, `"`)])
	}
	return fmt.Appendf(base, `"@signature-params": %s`, parameters)
}

// canonical is RFC 8785. json.Marshal sorts keys by UTF-8 and escapes more, so it serves only for the rest.
func canonical(value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for name := range value {
			parts = append(parts, name)
		}
		sort.Slice(parts, func(i, j int) bool { return inUTF16(parts[i]) < inUTF16(parts[j]) })
		for i, name := range parts {
			parts[i] = canonical(name) + ":" + canonical(value[name])
		}
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, canonical(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case string:
		for _, r := range value {
			if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
				parts = append(parts, `\`+`"\bfnrt`[i:i+1])
			} else if r < ' ' {
				parts = append(parts, fmt.Sprintf(`\u%04x`, r))
			} else {
				parts = append(parts, string(r))
			}
		}
		return `"` + strings.Join(parts, "") + `"`
	case float64:
		if value == 0 {
			return "0" // Never -0.
		}
	}
	return string(must(json.Marshal(value)))
}

func inUTF16(text string) string {
	var units []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		units = binary.BigEndian.AppendUint16(units, unit)
	}
	return string(units)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
