/*
 * The protocol of src/mutex, with a crash possible between any two steps.
 * Each process has one slot, in which a successor may follow it after a crash. It is checked that:
 *
 *   - there are never two holders;
 *   - a holder is told of a death if, and only if, the last holder died;
 *   - nobody sleeps for ever;
 *   - nobody needs the beat to wake, unless a process died in the middle of waking others.
 *
 * The gate and the timers only choose between barging, waiting and giving up, so any choice is
 * allowed here. A wait in slices is one that wakes early. A waiter's search of the line is one step.
 * Each BUG_ must be caught.
 *
 * Given with -D: there are N processes, which lock ROUNDS times. The first VICTIMS of them may
 * crash, CRASHES times in all, and have SUCCESSORS or not. The first IMPATIENT have a deadline.
 */
#define NOBODY 255
#define me (_pid - 1)
#define slot_of(t) (((t) - 1) % N)

/* The file. */
byte holder, serial;
byte ticket[N], place[N];
bit lives[N], watched[N];

/* The kernel's queue; and in place of a count of rings, whose ring each has yet to miss. */
byte asleep_on[N] = NOBODY;
byte unrung[N] = NOBODY;

/* For the assertions. */
byte inside = NOBODY;
bit orphaned, excused, waking[N], doomed[N];

hidden byte k;

inline wake_all(slot) {
	d_step {
		for (k : 0 .. N - 1) {
			asleep_on[k] = (asleep_on[k] == slot -> NOBODY : asleep_on[k])
		}
		waking[me] = 0
	}
}

inline ring() {
	d_step { watched[me] = 0; waking[me] = 1 }
#ifndef BUG_RINGS_ARE_NOT_COUNTED
	d_step {
		for (k : 0 .. N - 1) {
			unrung[k] = (unrung[k] == me -> NOBODY : unrung[k])
		}
	}
#endif
	wake_all(me)
}

inline notify() {
	if
	:: watched[me] -> ring()
	:: else
	fi
}

inline watch(slot) {
	unrung[me] = slot;
	d_step { watched[slot] = 1; ok = lives[slot] }
}

inline sleep(slot) {
	atomic {
		asleep_on[me] = (lives[slot] && watched[slot] && unrung[me] == slot -> slot : NOBODY);
		unrung[me] = NOBODY
	}
	if
	:: asleep_on[me] == NOBODY
	:: atomic { timeout -> assert(excused); asleep_on[me] = NOBODY }
	fi;
#ifndef BUG_A_DEATH_WAKES_ONLY_ONE
	if
	:: !lives[slot] -> wake_all(slot)
	:: atomic { lives[slot] -> waking[me] = 0 }
	fi
#else
	skip
#endif
}

inline take(from) {
	d_step {
#ifdef BUG_TAKING_IS_A_STORE
		ok = 1;
#else
		ok = holder == from;
#endif
		if
		:: ok ->
			assert(inside == NOBODY && orphaned == (from != 0));
			holder = ticket[me]; inside = me; orphaned = 0
		:: else
		fi;
		seen = 0
	}
}

inline has_gone() {
	gone = ticket[slot_of(seen)] != seen;
	gone = gone || !lives[slot_of(seen)] || slot_of(seen) == me
}

inline check_in() {
	d_step {
		ahead = NOBODY;
		for (k : 0 .. N - 1) {
			if
			:: lives[k] && place[k] && place[k] < place[me] && place[k] > seen ->
				ahead = k; seen = place[k]
			:: else
			fi
		}
	}
}

inline forget() {
	d_step { ok = 0; gone = 0; seen = 0; ahead = 0; unrung[me] = NOBODY }
}

inline stand_in_line() {
	atomic { serial++; seen = serial }
	d_step { place[me] = seen; seen = 0 }
	do
	:: check_in();
		if
		:: ahead == NOBODY ->
			seen = holder;
			if
			:: seen -> has_gone()
			:: else
			fi;
			if
			:: !seen || gone -> take(seen)
			:: else
			fi
		:: else
		fi;
		if
		:: ok || me < IMPATIENT -> break
		:: !ok && ahead != NOBODY ->
			watch(ahead);
			if
			:: ok && place[ahead] == seen -> sleep(ahead)
			:: else
			fi
		:: atomic { !ok && ahead == NOBODY -> seen = holder; gone = 0 }
			if
			:: seen -> watch(slot_of(seen))
			:: else
			fi;
			if
			:: ok && holder == seen ->
				has_gone();
				if
				:: !gone -> sleep(slot_of(seen))
				:: else
				fi
			:: else
			fi
		fi;
		forget()
	od;
	place[me] = 0;
#ifndef BUG_GIVING_UP_IS_SILENT
	if
	:: !ok -> notify()
	:: else
	fi
#else
	skip
#endif
}

/* What the kernel does. Whom it wakes owes the others a wake-up. */
inline die() {
	excused = excused || waking[me];
	orphaned = orphaned || inside == me;
	inside = (inside == me -> NOBODY : inside);
	lives[me] = 0; waking[me] = 0; asleep_on[me] = NOBODY; doomed[me] = 0;
	forget();
	if
	:: watched[me] && asleep_on[0] == me -> asleep_on[0] = NOBODY; waking[0] = 1
	:: watched[me] && asleep_on[1] == me -> asleep_on[1] = NOBODY; waking[1] = 1
	:: watched[me] && asleep_on[N - 1] == me -> asleep_on[N - 1] = NOBODY; waking[N - 1] = 1
	:: else
	fi
}

proctype thread() {
	byte round, seen, ahead;
	bit ok, gone;

live:
	{
		if
		:: !lives[me] ->
#ifndef BUG_TICKETS_ARE_REUSED
			ticket[me] = ticket[me] + N;
#endif
			place[me] = 0;
			d_step { lives[me] = 1; watched[me] = 0; waking[me] = 1 }
			ring()
		:: else
		fi;
		do
		:: atomic { round < ROUNDS -> round++ }
			if
			:: take(0)
			:: skip
			fi;
			if
			:: !ok -> stand_in_line()
			:: else
			fi;
			if
			:: ok -> d_step { holder = 0; inside = NOBODY }; notify()
			:: else
			fi;
			forget()
		:: else -> break
		od;
		goto done
	} unless { atomic { doomed[me] -> die() } };
	if
	:: atomic { SUCCESSORS -> round = ROUNDS - 1 }; goto live
	:: skip
	fi;
done:
	round = 0
}

init {
	byte kills, victim;

	atomic {
		for (victim : 0 .. N - 1) {
			ticket[victim] = victim + 1; lives[victim] = 1; run thread()
		}
		victim = 0
	}
	do
	:: atomic {
			kills < CRASHES -> kills++;
			select (victim : 0 .. VICTIMS - 1); doomed[victim] = 1; victim = 0
		}
	:: break
	od
}
