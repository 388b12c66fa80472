-- Notes up to where shards have been delivered without provenance. The positions in `args.ends` are padded with zeros
-- and compared as text, because a Lua number cannot hold every integer.
for shard, position in pairs(args.ends) do
  if position > (redis.call('HGET', keys.untraced, shard) or '') then redis.call('HSET', keys.untraced, shard, position) end
end
if args.settings then redis.call('HSET', keys.host, 'time_settings', args.settings) end
