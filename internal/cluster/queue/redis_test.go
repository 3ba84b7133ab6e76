//go:build integration

package queue

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"handoff/internal/cluster/testserver"
)

// selfSigned writes a certificate for loopback and its key into one file.
func selfSigned(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	file := filepath.Join(t.TempDir(), "tls.pem")
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...), 0o600))
	return file
}

func TestRedisWithACLAndTLS(t *testing.T) {
	file := selfSigned(t)
	server := testserver.StartRedis(t, append(strings.Fields("--port 0 --tls-port PORT --user default off "+
		"--user handoff on >hunter2 "+aclRules+" --user narrow on >hunter2 ~handoff:* +@all"),
		"--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file)...)
	url := "rediss://handoff:hunter2@" + server.Address
	wantRefusal(t, url, "certificate signed by unknown authority")
	t.Setenv("HANDOFF_REDIS_CA", file)
	wantRefusal(t, url, "cannot reach") // the server asks for a client's certificate
	t.Setenv("HANDOFF_REDIS_CERT", file)
	t.Setenv("HANDOFF_REDIS_KEY", file)
	wantRefusal(t, "rediss://nobody:hunter2@"+server.Address, "refused the user name or password")
	wantRefusal(t, "rediss://narrow:hunter2@"+server.Address, "needs the ACL rules")
	checkQueue(t, dial(t, url, "store"))
}
