package dbtls

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"time"

	"github.com/baton-cdc/baton/internal/fault"
)

// ReadRevocationLists reads every list in a PEM file, which must hold at least one.
func ReadRevocationLists(path string) ([]*x509.RevocationList, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var lists []*x509.RevocationList
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "X509 CRL" {
			continue
		}
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s is not a revocation list of version 2: %w", path, err)
		}
		lists = append(lists, list)
	}
	if lists == nil {
		return nil, fmt.Errorf("%s holds no PEM revocation list", path)
	}
	return lists, nil
}

// checkRevocation wants a current list from each issuer in the chain, since a missing one proves nothing.
func checkRevocation(chain []*x509.Certificate, lists []*x509.RevocationList) error {
	for i, issuer := range chain[1:] {
		certificate, current := chain[i], false
		for _, list := range lists {
			if list.CheckSignatureFrom(issuer) != nil {
				continue
			}
			for _, entry := range list.RevokedCertificateEntries {
				if entry.SerialNumber.Cmp(certificate.SerialNumber) == 0 {
					return fault.Stopf("give the server a new certificate", "the certificate of %q has been revoked", certificate.Subject)
				}
			}
			current = current || list.NextUpdate.IsZero() || time.Now().Before(list.NextUpdate)
		}
		if !current {
			return fault.Stopf("add that authority's latest list to the URL's revocation lists", "there is no current revocation list from %q", issuer.Subject)
		}
	}
	return nil
}
