/*
 * The handoff of one unit through three generations on two readers.
 *
 * A message is a flag that is never cleared, so it can arrive late, often, out of order or never.
 * There is no clock: any process can pause between any two steps, which is a freeze, and a lease
 * can end at any moment, even that of a healthy reader. A crashed reader is one that never moves
 * again. Splits, rosters and eviction are left out; the first are units like any other, and the
 * last two only stop a stale task sooner.
 *
 * NO_RELEASE_WAIT, NO_GENERATION_CHECK and NO_SINK_FENCE each take one safeguard out.
 */
#define LAST 3 /* generation */
#define ROWS 2
#define ANY(test) (test(1) || test(2) || test(3))

mtype = { absent, queued, running, stopped };

/* The coordinator's store, which survives its crashes. */
byte issued, owner;
bool releasing;
bit reader[LAST + 1];
bool reaped[LAST + 1];

/* The network. */
bool start_sent[LAST + 1], release_sent[LAST + 1], stop_reported[LAST + 1];

/* The readers' claims. Generation g is only ever known to reader[g]. */
mtype claim[LAST + 1] = absent;
bool cancelled[LAST + 1], tombstone[LAST + 1];

/* The sink's ledger, and the rows that it holds. */
byte fence, checkpoint, rows;

#define ACTIVE(h) (claim[h] == queued || claim[h] == running)
#define UNRELEASED(h) (h < g && ACTIVE(h) && !reaped[h])
#define OLDER_HERE(h) (h < g && reader[h] == reader[g] && ACTIVE(h))
#define NEWER_HERE(h) (h > g && reader[h] == reader[g] && claim[h] != absent)

inline stop(h) {
	if
	:: claim[h] == queued -> claim[h] = stopped
	:: claim[h] == running -> cancelled[h] = true
	:: else
	fi
}

/* Storing a decision and acting on it are separate steps, so a crash can fall between them. */
active proctype coordinator() {
end:
	do
	:: atomic {
		owner == 0 && issued < LAST ->
		issued++;
		owner = issued;
		if
		:: reader[owner] = 0
		:: reader[owner] = 1
		fi
	}
	:: d_step { owner != 0 && !releasing -> start_sent[owner] = true }
	:: d_step { owner != 0 -> releasing = true }
	:: d_step { owner != 0 && releasing -> release_sent[owner] = true }
#ifdef NO_RELEASE_WAIT
	:: d_step { owner != 0 && release_sent[owner] -> owner = 0; releasing = false }
#endif
	:: d_step { owner != 0 && stop_reported[owner] -> owner = 0; releasing = false }
	:: d_step { owner != 0 -> reaped[owner] = true; owner = 0; releasing = false }
	od
}

/* The calls for generation g, as its reader serves them. */
proctype calls(byte g) {
	byte h;
	bool newer_was_running;
end:
	do
	:: d_step {
		start_sent[g] && claim[g] == absent && !tombstone[g] && !ANY(NEWER_HERE) ->
		assert(!ANY(UNRELEASED)); /* release before reschedule */
		claim[g] = queued;
		for (h : 1 .. g - 1) {
			if
			:: reader[h] == reader[g] -> stop(h)
			:: else
			fi
		}
		h = 0
	}
	:: d_step {
		release_sent[g] ->
		h = g;
#ifdef NO_GENERATION_CHECK
		if
		:: g < LAST && NEWER_HERE(g + 1) -> h = g + 1
		:: else
		fi;
#endif
		newer_was_running = g < LAST && ACTIVE(g + 1) && !cancelled[g + 1];
		tombstone[h] = claim[h] == absent;
		stop(h);
		assert(!newer_was_running || ACTIVE(g + 1) && !cancelled[g + 1]); /* a stale call is harmless */
		h = 0;
		newer_was_running = false
	}
	:: d_step { claim[g] == stopped || tombstone[g] -> stop_reported[g] = true }
	od
}

proctype task(byte g) {
	byte position;
end:
	d_step { claim[g] == queued && !ANY(OLDER_HERE) -> claim[g] = running };
	if
	:: d_step { fence < g -> fence = g; position = checkpoint }
	:: fence >= g -> goto done
	fi;
	/* A task need not notice at once that it is cancelled, and can fail at any time. */
	do
	:: d_step {
#ifdef NO_SINK_FENCE
		position < ROWS ->
#else
		position < ROWS && fence == g ->
#endif
		assert(fence == g); /* one writer */
		position++;
		rows++;
		checkpoint = position;
		assert(rows == checkpoint) /* nothing lost or repeated */
	}
	:: break
	od;
done:
	atomic { claim[g] = stopped; cancelled[g] = false; position = 0 }
}

init {
	byte g;
	atomic {
		for (g : 1 .. LAST) {
			run calls(g);
			run task(g)
		}
	}
}
