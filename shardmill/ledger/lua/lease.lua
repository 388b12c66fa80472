-- Takes, renews or (with milliseconds = 0) gives up a lane. Returns 1 if it is ours, 0 if another producer's.
local lane = keys.lane .. args.lane
if redis.call('HGET', keys.meta, 'id') ~= args.ledger then return 0 end
local held = redis.call('HMGET', lane, 'owner', 'expires', 'follow', 'finished', 'stopping')
if held[1] ~= args.owner and is_owned(args.lane) then return 0 end
-- While an unfinished job had no producer, nothing recorded its lag. The gap is noted so that the graphs can show it:
-- as rising lag if a following producer vanished, and as not known if the job was stopped.
if args.lane == 'live' and held[4] == 'false' and tonumber(held[2]) < now then
  local vanished = held[3] == 'true' and held[5] == 'false'
  local gaps = keys.metrics .. (vanished and 'absences' or 'stops')
  redis.call('LPUSH', gaps, string.format('%d %d', held[2] - (vanished and args.lease or 0), now))
  redis.call('LTRIM', gaps, 0, 499)
end
redis.call('HSET', lane, 'owner', args.owner, 'renewed', now, 'expires', now + args.milliseconds)
for name, value in pairs(args.fields) do
  redis.call('HSET', lane, name, value)
end
redis.call('SADD', keys.lanes, args.lane)
return 1
