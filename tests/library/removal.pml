/*
 * How src/mutex/file.c joins and removes a file, with a crash possible between any two steps.
 * All who have joined must have the same file, and unless one crashed the last must remove it.
 */
#define N 3
#define me _pid
#define bit_of_me (1 << me)

byte named, made;		/* The inode that has the name, or 0. */
byte readers[N + 2], writer[N + 2];	/* Of each inode, a bit for each process. */
byte joined, joined_inode, finished;
bit doomed[N], crashed;

inline let_go() {
	readers[inode] = readers[inode] & ~bit_of_me;
	writer[inode] = writer[inode] & ~bit_of_me;
	joined = joined & ~bit_of_me
}

active [N] proctype user() {
	byte inode;

	{
		do
		:: atomic {
				if
				:: !named -> made++; named = made
				:: else
				fi;
				inode = named
			}
			if
			:: d_step { !writer[inode] -> readers[inode] = readers[inode] | bit_of_me }
#ifdef BUG_THE_NAME_IS_NOT_CHECKED_AGAIN
				break
#else
				if
				:: named == inode -> break
				:: else -> d_step { let_go() }
				fi
#endif
			:: writer[inode]
			fi
		od;
		atomic {
			assert(!joined || joined_inode == inode);
			joined = joined | bit_of_me; joined_inode = inode
		}
		d_step { let_go() }
		if
		:: d_step { !readers[inode] && !writer[inode] -> writer[inode] = bit_of_me }
			if
			:: named == inode -> named = 0
			:: else
			fi
		:: readers[inode] || writer[inode]
		fi
	} unless { atomic { doomed[me] -> crashed = 1 } };
	atomic { let_go(); finished++; assert(finished < N || crashed || !named) }
}

active proctype killer() {
	if
	:: doomed[0] = 1
	:: skip
	fi
}
