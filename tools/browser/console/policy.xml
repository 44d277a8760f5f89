<destinationPolicy><policyMap><policyEntries>
  <policyEntry queue="pay.>">
    <deadLetterStrategy>
      <sharedDeadLetterStrategy><deadLetterQueue><queue physicalName="DLQ.pay"/></deadLetterQueue></sharedDeadLetterStrategy>
    </deadLetterStrategy>
  </policyEntry>
</policyEntries></policyMap></destinationPolicy>
<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
  <compositeQueue name="orders" sendWhenNotMatched="true">
    <forwardTo>
      <filteredDestination selector="region = 'eu' AND channel IN ('web', 'shop', 'phone', 'partner') AND total &lt; 1000" queue="orders.fulfilment.warehouse.europe.small"/>
      <filteredDestination selector="region = 'eu' AND channel IN ('web', 'shop', 'phone', 'partner') AND total &gt;= 1000" queue="orders.fulfilment.warehouse.europe.large"/>
      <filteredDestination selector="region = '&lt;img src=x&gt;'" queue="audit"/>
    </forwardTo>
  </compositeQueue>
  <compositeQueue name="orders.fulfilment.warehouse.*.large" forwardOnly="false">
    <forwardTo><queue physicalName="audit"/></forwardTo>
  </compositeQueue>
  <compositeQueue name="audit"><forwardTo><topic physicalName="VirtualTopic.Audit"/></forwardTo></compositeQueue>
  <compositeQueue name="public.in"><forwardTo><queue physicalName="private.out"/></forwardTo></compositeQueue>
  <compositeQueue name="broadcast"><forwardTo><queue physicalName="shops.>"/></forwardTo></compositeQueue>
  <virtualTopic name="VirtualTopic.>" prefix="Consumer.*."/>
</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>
<networkConnectors>
  <networkConnector name="to-far" uri="static:(tcp://FAR_BROKER)" userName="root" password="root">
    <dynamicallyIncludedDestinations><queue physicalName="far.>"/></dynamicallyIncludedDestinations>
  </networkConnector>
</networkConnectors>
<plugins>
  <simpleAuthenticationPlugin>
    <users>
      <authenticationUser username="root" password="root" groups="admins"/>
      <authenticationUser username="reader" password="reader" groups="readers"/>
    </users>
  </simpleAuthenticationPlugin>
  <authorizationPlugin><map><authorizationMap><authorizationEntries>
    <authorizationEntry queue=">" read="admins" write="admins" admin="admins"/>
    <authorizationEntry topic=">" read="admins" write="admins" admin="admins"/>
    <authorizationEntry queue="public.>" read="readers"/>
  </authorizationEntries></authorizationMap></map></authorizationPlugin>
</plugins>
