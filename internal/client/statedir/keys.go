package statedir

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

const maxKeyFile = 1 << 20

// NewKey makes a key for an agent.
func NewKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// ReadKey reads the agent's private key.
func (d Dir) ReadKey() (crypto.Signer, error) {
	data, err := readKeyFile(d.KeyPath())
	if err != nil {
		return nil, err
	}
	return session.ReadKey(data)
}

// WriteKey saves the agent's private key. The caller holds the lock.
func (d Dir) WriteKey(key crypto.Signer) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return WriteFile(d.KeyPath(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600)
}

// ReadSealingKey reads the sealing key from its file.
func (d Dir) ReadSealingKey() (poppy.SealingKey, error) {
	data, err := readKeyFile(d.SealingKeyPath())
	if err != nil {
		return poppy.SealingKey{}, err
	}
	text, err := strictjson.Clean(data)
	if err != nil {
		return poppy.SealingKey{}, err
	}
	return poppy.ParseSealingKey(string(text))
}

// WriteSealingKey saves the sealing key in its file. The caller holds the lock.
func (d Dir) WriteSealingKey(key poppy.SealingKey) error {
	return WriteFile(d.SealingKeyPath(), []byte(key.Reveal()+"\n"), 0o600)
}

func readKeyFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // It was only read.
	return bounded.ReadAll(f, maxKeyFile, "the file")
}
