package access

import (
	"context"
	"crypto/x509"
	"slices"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// Role is what a caller may do. Each includes those before it.
type Role int

const (
	nobody Role = iota
	// Viewer reads status, the dashboard and metrics.
	Viewer
	// Operator gives commands.
	Operator
	// Node is a coordinator or a reader. No other role is sent a password.
	Node
)

func (r Role) String() string { return [...]string{"nobody", "viewer", "operator", "node"}[r] }

// methodRoles has the least role for each gRPC method. A method that is not here is refused.
var methodRoles = map[string]Role{
	grpc_health_v1.Health_Check_FullMethodName: Viewer,
	grpc_health_v1.Health_List_FullMethodName:  Viewer,
	grpc_health_v1.Health_Watch_FullMethodName: Viewer,

	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      Viewer,
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: Viewer,

	batonv1.CoordinatorService_GetJob_FullMethodName:      Viewer,
	batonv1.CoordinatorService_ListJobs_FullMethodName:    Viewer,
	batonv1.CoordinatorService_ListReaders_FullMethodName: Viewer,
	batonv1.CoordinatorService_ListTasks_FullMethodName:   Viewer,

	batonv1.CoordinatorService_Adopt_FullMethodName:      Operator,
	batonv1.CoordinatorService_Apply_FullMethodName:      Operator,
	batonv1.CoordinatorService_Cutover_FullMethodName:    Operator,
	batonv1.CoordinatorService_Drain_FullMethodName:      Operator,
	batonv1.CoordinatorService_Drop_FullMethodName:       Operator,
	batonv1.CoordinatorService_Pause_FullMethodName:      Operator,
	batonv1.CoordinatorService_Release_FullMethodName:    Operator,
	batonv1.CoordinatorService_Reschedule_FullMethodName: Operator,
	batonv1.CoordinatorService_Resume_FullMethodName:     Operator,
	batonv1.CoordinatorService_Resync_FullMethodName:     Operator,
	batonv1.CoordinatorService_Verify_FullMethodName:     Operator,
	batonv1.CoordinatorService_Wait_FullMethodName:       Operator,
	batonv1.ReaderService_Release_FullMethodName:         Operator,

	batonv1.ClusterService_Heartbeat_FullMethodName:    Node,
	batonv1.ClusterService_ReadJournal_FullMethodName:  Node,
	batonv1.ClusterService_RunSplits_FullMethodName:    Node,
	batonv1.ClusterService_WriteJournal_FullMethodName: Node,
	batonv1.ReaderService_Compare_FullMethodName:       Node,
	batonv1.ReaderService_Start_FullMethodName:         Node,
	batonv1.ReaderService_Sync_FullMethodName:          Node,
}

// releases only move a task, which is then scheduled again.
var releases = []string{batonv1.CoordinatorService_Release_FullMethodName, batonv1.ReaderService_Release_FullMethodName}

type roleKey struct{}

// CallerRole returns the role in which a gRPC call was admitted.
func CallerRole(ctx context.Context) Role {
	role, _ := ctx.Value(roleKey{}).(Role)
	return role
}

// unit is the organizational unit (OU) by which a certificate's subject names the role.
func (r Role) unit() string { return "baton-" + r.String() }

// certificateRole is the least role that a certificate names. One that names none is a node's if it
// can serve, since its holder could then pass for a node anyway, and otherwise an operator's.
func certificateRole(certificate *x509.Certificate) Role {
	for _, role := range []Role{Viewer, Operator, Node} {
		if slices.Contains(certificate.Subject.OrganizationalUnit, role.unit()) {
			return role
		}
	}
	usages := certificate.ExtKeyUsage
	mayServe := len(usages) == 0 || slices.Contains(usages, x509.ExtKeyUsageServerAuth) || slices.Contains(usages, x509.ExtKeyUsageAny)
	if mayServe && len(certificate.DNSNames)+len(certificate.IPAddresses) > 0 {
		return Node
	}
	return Operator
}
