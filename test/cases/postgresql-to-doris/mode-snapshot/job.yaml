mode: snapshot
