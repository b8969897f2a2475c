package main

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// Key signs calls and frames as docs/signing.md describes.
type Key struct {
	ID      string
	private *ecdsa.PrivateKey
}

// LoadKey reads a P-256 key from a PKCS #8 PEM file.
func LoadKey(path string) (*Key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, fmt.Errorf("%s is not a PEM file", path)
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
	private, ok := parsed.(*ecdsa.PrivateKey)
	if !ok || private.Curve != elliptic.P256() {
		return nil, fmt.Errorf("%s is not a P-256 private key in PKCS #8", path)
	}
	id, err := keyID(private.Public())
	return &Key{id, private}, err
}

// Sign returns a signature in DER.
func (k *Key) Sign(payload []byte) ([]byte, error) {
	digest := sha256.Sum256(payload)
	return ecdsa.SignASN1(rand.Reader, k.private, digest[:])
}

// Dial returns a connection that signs every unary call.
func (k *Key) Dial(address string) (*grpc.ClientConn, error) {
	// From gRPC 1.63, prefer grpc.NewClient. For TLS, use grpc.WithTransportCredentials.
	return grpc.Dial(address, grpc.WithInsecure(),
		grpc.WithUnaryInterceptor(k.signCall), grpc.WithDefaultCallOptions(grpc.ForceCodec(codec{})))
}

func (k *Key) signCall(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	body, err := proto.Marshal(request.(proto.Message))
	if err != nil {
		return err
	}
	random := make([]byte, 16)
	if _, err := rand.Read(random); err != nil {
		return err
	}
	created, nonce := time.Now().Unix(), hex.EncodeToString(random)
	signature, err := k.Sign(callPayload(method, k.ID, created, nonce, body))
	if err != nil {
		return err
	}
	ctx = metadata.AppendToOutgoingContext(ctx,
		"waypost-key-id", k.ID,
		"waypost-created", strconv.FormatInt(created, 10),
		"waypost-nonce", nonce,
		"waypost-signature", base64.StdEncoding.EncodeToString(signature))
	return invoke(ctx, method, body, reply, conn, options...)
}

// codec lets a call send the very bytes that it signed: protobuf may serialise a message in several ways.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(request any) ([]byte, error) {
	if signed, ok := request.([]byte); ok {
		return signed, nil
	}
	return proto.Marshal(request.(proto.Message))
}

func (codec) Unmarshal(data []byte, reply any) error {
	return proto.Unmarshal(data, reply.(proto.Message))
}

func keyID(public crypto.PublicKey) (string, error) {
	der, err := x509.MarshalPKIXPublicKey(public)
	digest := sha256.Sum256(der)
	return base64.RawURLEncoding.EncodeToString(digest[:]), err
}

func callPayload(method, keyID string, created int64, nonce string, body []byte) []byte {
	return fmt.Appendf(nil, "waypost-call-v1\n%s\n%s\n%d\n%s\n%x", method, keyID, created, nonce, sha256.Sum256(body))
}

func framePayload(challenge []byte, number uint64, body []byte) []byte {
	payload := append([]byte("waypost-frame-v1\n"), challenge...)
	return append(binary.BigEndian.AppendUint64(payload, number), body...)
}
