-- Opens a batch and moves its shards' cursors in one step, or does neither: no byte is planned twice or left out.
-- Refuses (0) if the producer has lost its lane, or has not seen the latest change to one of these shards.
-- Otherwise returns the shard table's new version. ARGV[3] is the plan, ARGV[4] the payload, and ARGV[5] the shards, each
-- after its length. The pages of finished shards follow.
local lane = keys.lane .. args.lane
local held = redis.call('HMGET', lane, 'owner', 'sequence')
if held[1] ~= args.owner or tonumber(held[2] or 0) ~= args.sequence then return 0 end
if args.batch and redis.call('HEXISTS', keys.specs, args.spec) == 0 then return 0 end
local host = redis.call('HMGET', keys.host, 'added', 'forgotten', 'version')
if args.adds and tonumber(host[1] or 0) > args.version then return 0 end
-- A shard that has been forgotten leaves no entry in `changes`, so any of the producer's shards may be outdated.
if tonumber(host[2] or 0) > args.version then return 0 end
for _, id in ipairs(tonumber(host[3] or 0) > args.version and args.shards or {}) do
  if tonumber(redis.call('ZSCORE', keys.changes, id) or 0) > args.version then return 0 end
end

local version = redis.call('HINCRBY', keys.host, 'version', 1)
if args.adds then redis.call('HSET', keys.host, 'added', version) end
local shards, changes, score, offset = {}, {}, string.format('%d', version), 1
for place, id in ipairs(args.shards) do
  shards[2 * place - 1], changes[2 * place - 1], changes[2 * place] = id, score, id
  shards[2 * place], offset = struct.unpack('>I4c0', ARGV[5], offset)
end
call_for_all('HSET', keys.shards, shards)
call_for_all('ZADD', keys.changes, changes)
call_for_all('HDEL', keys.shards, args.forget)
call_for_all('ZREM', keys.changes, args.forget)
call_for_all('HDEL', keys.untraced, args.forget)
for _, id in ipairs(args.forget) do
  redis.call('DEL', keys.times .. id)
end
if #args.forget + #args.pages > 0 then redis.call('HSET', keys.host, 'forgotten', version) end
for place, name in ipairs(args.pages) do
  local page = ARGV[5 + place]
  if #page > 0 then
    redis.call('HSET', keys.finished, name, page)
    redis.call('ZADD', keys.finished_pages, 0, name)
  else
    redis.call('HDEL', keys.finished, name)
    redis.call('ZREM', keys.finished_pages, name)
  end
end
for _, id in ipairs(args.applied or {}) do
  redis.call('HDEL', keys.results, id)
end
redis.call('HSET', lane, 'begun', 1)
if args.batch then
  redis.call('HSET', keys.host, 'planned', planned_batches() + 1)
  redis.call('HINCRBY', lane, 'sequence', 1)
  open_batch(args.batch, args.lane, args.spec, ARGV[3], ARGV[4])
end
if args.report then record(args.lane, args.report) end
return version
