"""Non-equilibrium MD (NEMD): heat flows along a channel, from a hot bath to a cold one."""
