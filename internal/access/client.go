package access

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// DialOptions make a gRPC connection show the credentials. It uses TLS if a certificate or an
// authority is set, and always if it leads off this machine.
func (c Credentials) DialOptions() []grpc.DialOption {
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport{insecure.NewCredentials(), c})}
	if c.tokens != nil {
		options = append(options, grpc.WithPerRPCCredentials(tokenHeader{c.tokens}))
	}
	return options
}

// transport chooses by the address that a socket really has, which no name can disguise.
type transport struct {
	credentials.TransportCredentials // plain text
	Credentials
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func (t transport) ClientHandshake(ctx context.Context, addr string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if t.own == nil && t.servers == nil && loopback(socket.RemoteAddr()) {
		return t.TransportCredentials.ClientHandshake(ctx, addr, socket)
	}
	host, _, err := net.SplitHostPort(addr)
	if err != nil || host == "" {
		host = "localhost" // a missing host is dialled so, and an empty name would not be checked
	}
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection does it instead
		VerifyConnection: func(state tls.ConnectionState) error {
			return t.verify(state.PeerCertificates, x509.VerifyOptions{Roots: t.servers, DNSName: host})
		},
	}
	if t.own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return t.own, nil }
	}
	conn, info, err := credentials.NewTLS(config).ClientHandshake(ctx, addr, socket)
	if err != nil {
		return nil, nil, fmt.Errorf("%w. To fix: have %s serve TLS with a certificate for that host, and name its authority with --tls-ca", err, addr)
	}
	return conn, info, nil
}

type tokenHeader struct{ tokens *[]string }

func (t tokenHeader) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + (*t.tokens)[0]}, nil
}

// RequireTransportSecurity leaves that to transport, which allows plain text on loopback alone.
func (tokenHeader) RequireTransportSecurity() bool { return false }
