-- Begins to remove a job: from now on no producer can take one of its lanes, and it is not listed. Returns the name of
-- a host instead if a producer runs there. `args.hosts` has the prefixes of the hosts' keys.
for _, host in ipairs(args.hosts) do
  for _, name in ipairs(redis.call('SMEMBERS', host .. ':lanes')) do
    local lane = redis.call('HMGET', host .. ':lane:' .. name, 'renewed', 'expires', 'hostname')
    if is_running(lane[1], lane[2]) then return lane[3] or '""' end
  end
end
-- The first write frees memory, so that a Redis that is full accepts the script.
redis.call('SREM', keys.jobs, args.job)
local id = redis.call('HGET', keys.meta, 'id')
redis.call('HDEL', keys.meta, 'id')
if id then redis.call('SADD', keys.retired, id) end
redis.call('HSET', keys.meta, 'removing', 1)
