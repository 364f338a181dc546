package rpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const incarnationHeader = "baton-incarnation"

// OtherIncarnation is the code with which a process refuses a call that was meant for another.
const OtherIncarnation = codes.FailedPrecondition

// ForIncarnation addresses the calls made with ctx to one run of a process, so that a successor
// on the same port cannot answer for it.
func ForIncarnation(ctx context.Context, incarnation string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, incarnationHeader, incarnation)
}

// AsIncarnation makes a server refuse calls that are addressed to any other incarnation.
func AsIncarnation(incarnation string) grpc.ServerOption {
	return grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if wanted := metadata.ValueFromIncomingContext(ctx, incarnationHeader); len(wanted) > 0 && wanted[0] != incarnation {
			return nil, status.Error(OtherIncarnation, "another process now has this address")
		}
		return handle(ctx, request)
	})
}
