-- Moves held batches from the set that producers poll to the end of the parked list, and `args.count` from the front
-- of that list back again. A parked batch keeps its hash, and is not sent to a worker.
local function add_to_totals(size, bytes)
  redis.call('HINCRBY', keys.host, 'parked_size', size)
  redis.call('HINCRBY', keys.host, 'parked_bytes', bytes)
end

for _ = 1, args.count do
  local entry = redis.call('LPOP', keys.parked)
  if not entry then break end
  local id, size, bytes = string.match(entry, '(%S+) (%d+) (%d+)')
  add_to_totals(string.format('%d', -size), string.format('%d', -bytes))
  -- An attempt that was thought dead may have claimed or committed the batch while it was parked.
  local status = redis.call('HGET', keys.batch .. id, 'status')
  if status then redis.call('SADD', keys.open, id) end
  if status == 'waiting' then redis.call('HSET', keys.batch .. id, 'due', 0) end
end
if redis.call('EXISTS', keys.parked) == 0 then redis.call('DEL', keys.parked_starts) end

for _, each in ipairs(args.park) do
  local batch = keys.batch .. each.id
  if redis.call('HGET', batch, 'status') == 'waiting' and redis.call('SREM', keys.open, each.id) == 1 then
    local bytes = args.overhead
    for _, field in ipairs({'plan', 'payload', 'done', 'results', 'problem'}) do
      bytes = bytes + redis.call('HSTRLEN', batch, field)
    end
    redis.call('RPUSH', keys.parked, string.format('%s %d %d', each.id, each.size, bytes))
    add_to_totals(each.size, bytes)
    redis.call('HSET', keys.host, 'parked_written_to', args.written)
    -- The offsets are padded with zeros and compared as text, because a Lua number cannot hold every integer.
    for shard, start in pairs(each.starts) do
      if start < (redis.call('HGET', keys.parked_starts, shard) or start .. '0') then
        redis.call('HSET', keys.parked_starts, shard, start)
      end
    end
  end
end
